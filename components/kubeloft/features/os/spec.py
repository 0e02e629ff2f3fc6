"""What users write under `os`, for the cluster, a pool or a node."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr

from kubeloft.model import Argument, Contents, Counter, Many, Spec, matching

_SWAP = str.maketrans("./", "/.")


def _path(text: str) -> str:
    if not text.startswith("/") or text.endswith("/") or ".." in text.split("/"):
        raise ValueError("expected a file's absolute path, such as /etc/motd")
    if not text.isprintable() or text != text.strip():
        raise ValueError("a path cannot hold a control character, or end in a space")
    # A file is first written under a longer name, and a name may have 255 bytes.
    if len(text.encode()) > 1024 or any(len(each.encode()) > 240 for each in text.split("/")):
        raise ValueError("a path may have 1024 bytes, and each name in it 240")
    return posixpath.normpath("/" + text.lstrip("/"))


def _sysctl(text: str) -> str:
    """sysctl also reads net/ipv4/conf/eth0.2/rp_filter, as net.ipv4.conf.eth0/2.rp_filter."""
    name = text.strip().translate(_SWAP) if re.match(r"\s*\w+/", text) else text.strip()
    if not re.fullmatch(r"[a-z]+([./][-\w@]+)+", name, re.ASCII):
        raise ValueError("expected a sysctl's name, such as net.core.somaxconn")
    return name


def _dotted(given: Any) -> Any:
    """`pulumi config set --path` splits a name at its dots."""

    def leaves(prefix: str, table: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
        for key, value in table.items():
            if isinstance(value, dict) and value:
                yield from leaves(f"{prefix}{key}.", value)
            else:
                yield f"{prefix}{key}", value

    return dict(leaves("", given)) if isinstance(given, dict) else given


def _setting(text: str) -> str:
    if text in ("true", "false"):
        raise ValueError("the kernel takes 1 or 0, not true or false")
    if not text:
        raise ValueError("needs a value")
    return " ".join(text.split())


def sysctl_path(name: str) -> str:
    """Below /proc/sys."""
    return name.translate(_SWAP)


Package = Annotated[
    str,
    matching(r"[A-Za-z0-9]([-+.:~=\w]*[+~\w])?", "give one package per item, such as nfs-common"),
]
Module = Annotated[
    str,
    matching(r"[A-Za-z0-9][-\w]*", "give one module per item; options go in /etc/modprobe.d"),
    AfterValidator(lambda name: name.replace("-", "_")),
]
Sysctls = Annotated[
    dict[Annotated[str, AfterValidator(_sysctl)], Annotated[Argument, AfterValidator(_setting)]],
    BeforeValidator(_dotted),
]


class FileSpec(Spec):
    """Text alone is short for `text`."""

    short_for = "text"
    text: Contents = Field(default="", description="Written exactly as it is given.")
    mode: (
        Annotated[str, matching("0?[0-7]{3}", 'expected octal digits in quotes, such as "0600"')]
        | None
    ) = Field(default=None, description='Default: `"0644"`, or `"0600"` for a Pulumi secret.')

    @property
    def bits(self) -> int:
        return int(self.mode or ("600" if isinstance(self.text, SecretStr) else "644"), 8)


class OsSpec(Spec):
    """Applied in the order of these keys. A pool's adds to the cluster's, and a node's to both."""

    files: dict[Annotated[str, AfterValidator(_path)], FileSpec] = Field(
        default={}, description="By absolute path. They belong to root."
    )
    packages: Many[Package] = Field(default=(), description="Installed by apt or dnf.")
    modules: Many[Module] = Field(default=(), description="Kernel modules, loaded at each boot.")
    sysctls: Sysctls = Field(default={}, description="Set now, and at each boot.")
    commands: Many[Contents] = Field(
        default=(),
        description="Run as root before the kubelet first starts, and again when the list changes.",
    )
    update: Counter = Field(
        default=0, description="Raise it to upgrade all packages, and reboot in turn where needed."
    )

    def under(self, own: Self) -> Self:
        """With a pool's or a node's settings on top."""
        layered = {
            "files": self.files | own.files,
            "packages": tuple(sorted({*self.packages, *own.packages})),
            "modules": tuple(dict.fromkeys((*self.modules, *own.modules))),
            "sysctls": self.sysctls | own.sysctls,
            "commands": self.commands + own.commands,
            "update": self.update + own.update,
        }
        return self.model_copy(update=layered)
