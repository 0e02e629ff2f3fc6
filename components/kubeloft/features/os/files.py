"""The tree `os/` of a node's archive, which `os.sh` applies."""

from collections.abc import Iterator

from pydantic import SecretStr

from kubeloft.features.os.spec import OsSpec, sysctl_path
from kubeloft.model import revealed
from kubeloft.node.context import NodeContext
from kubeloft.node.text import File, lines

_SYSCTLS = "/etc/sysctl.d/zz-kubeloft-os.conf"
# These sysctls exist only once a module is loaded.
_MODULES = {"net.bridge.": "br_netfilter", "net.netfilter.": "nf_conntrack"}


def tree(context: NodeContext) -> Iterator[File]:
    own = context.node.os
    for path, file in own.files.items():
        yield File(f"os/files{path}", revealed(file.text), mode=file.bits)
    if own.packages:
        yield File("os/packages", lines(own.packages))
    if context.own_kernel and (modules := _modules(own)):
        yield File("os/modules", lines(modules))
        yield File("os/files/etc/modules-load.d/kubeloft-os.conf", lines(modules))
    if own.sysctls:
        settings = [f"{name} = {value}" for name, value in sorted(own.sysctls.items())]
        yield File(f"os/files{_SYSCTLS}", lines(settings), secret=True)
        # systemd sets none in a container, and others may set theirs later in the boot.
        again = lines(["[Service]", f"ExecStartPre=-sysctl --quiet --load={_SYSCTLS}"])
        yield File("os/files/etc/systemd/system/kubelet.service.d/kubeloft-os.conf", again)
    for name, value in own.sysctls.items():
        yield File(f"os/sysctls/{sysctl_path(name)}", f"{value}\n")
    for number, command in enumerate(own.commands, 1):
        yield File(f"os/commands/{number}", revealed(command))
        if isinstance(command, SecretStr):
            yield File(f"os/commands/{number}.secret", "")
    if own.commands:  # The node runs them unless it has run these, under this `repair`.
        texts = [revealed(each) for each in own.commands]
        yield File("os/commands/digest", context.digest(texts, context.node.repair))


def _modules(own: OsSpec) -> list[str]:
    implied = (m for start, m in _MODULES.items() for key in own.sysctls if key.startswith(start))
    return list(dict.fromkeys([*own.modules, *implied]))
