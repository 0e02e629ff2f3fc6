"""Comparisons with the plan that several programs share."""

from collections.abc import Iterator, Mapping, Sequence

from kubeloft.model import Network
from kubeloft.settings import values
from kubeloft.settings.given import Finding, Flags, Setting

PKI = "/etc/kubernetes/pki"
RUNTIME = "/run/containerd/containerd.sock"
Default = bool | int | str


def differs(setting: Setting, default: Default) -> bool:
    """False for a value of the wrong type, which is reported as that."""
    if setting.value is None:
        return False
    if isinstance(default, bool):
        return setting.switch is (not default)
    if isinstance(default, int):
        return setting.number not in (None, default)
    return setting.text.rstrip("/") != default


def risks(flags: Flags, defaults: Mapping[str, tuple[Default, str]]) -> Iterator[Finding]:
    """Warn of each flag that is not at its default, with the given consequence."""
    for name, (default, cause) in defaults.items():
        if name in flags and differs(flags[name], default):
            yield flags[name].warn(cause)


def own_files(flags: Flags, files: Mapping[str, str]) -> Iterator[Finding]:
    """`files` holds the certificates, keys and kubeconfigs that kubeadm gives each flag."""
    for name, path in files.items():
        if name in flags and differs(flags[name], path):
            yield flags[name].warn(
                f"it replaces {path}, which kubeloft keeps and the rest of the cluster relies on",
                "remove it, unless your file serves the same peers",
            )


def port(flag: Setting | None, wanted: int, users: str) -> Iterator[Finding]:
    if flag and differs(flag, wanted):
        yield flag.refuse(f"{users} use port {wanted}")


def ranges(setting: Setting | None, wanted: Sequence[Network], key: str) -> Iterator[Finding]:
    """A range that overlaps the plan's may be in use and work. One that is apart from it cannot."""
    if not setting or not setting.value:
        return
    given = values.networks(setting.items)
    if given != list(wanted):
        overlaps = bool(given) and any(one.overlaps(each) for one in given or () for each in wanted)
        yield setting.judge(
            not overlaps,
            f"`{key}` is {', '.join(map(str, wanted))}",
            f"remove it, and set the range with `{key}`",
        )


def is_socket(text: str) -> bool:
    return text.removeprefix("unix://").removeprefix("/var") == RUNTIME


def hidden_metrics(setting: Setting, wanted: str) -> Finding:
    return setting.warn(f"`monitoring` has pods scrape {wanted}", "remove one of them")
