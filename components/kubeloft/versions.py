"""The versions, images and checksums of what every node runs, and the rules of version skew."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Literal, NamedTuple, Self

Arch = Literal["amd64", "arm64"]

PULUMI = "3.277.0"
CONTAINERD = "2.3.4"
RUNC = "1.4.3"
CNI_PLUGINS = "1.9.1"
CRICTL = "1.36.0"
PROBE_IMAGE = "docker.io/library/busybox:1.37.0"


class Version(NamedTuple):
    major: int
    minor: int
    patch: int

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(*map(int, text.removeprefix("v").split(".")))

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}.{self.patch}"


@dataclass(frozen=True)
class Minor:
    """What goes with one Kubernetes minor. Changing a row would upgrade running clusters."""

    patch: int  # What a bare minor means: a patch that both sources can supply.
    etcd: str
    coredns: str
    pause: str


# 1.33 gets etcd 3.6, not kubeadm's 3.5, which could reach 3.6 only by way of 3.5.32.
MINORS: Mapping[int, Minor] = {
    33: Minor(4, "3.6.5", "1.12.0", "3.10"),
    34: Minor(3, "3.6.5", "1.12.1", "3.10.1"),
    35: Minor(4, "3.6.6", "1.13.1", "3.10.1"),
    36: Minor(3, "3.6.8", "1.14.2", "3.10.2"),
    37: Minor(2, "3.7.0", "1.14.6", "3.10.2"),
}


def image(component: str, kubernetes: Version) -> str:
    """Return the image of a component that kubeadm runs."""
    minor = MINORS[kubernetes.minor]
    special = {
        "etcd": f"etcd:{minor.etcd}-0",
        "coredns": f"coredns/coredns:v{minor.coredns}",
        "pause": f"pause:{minor.pause}",
    }
    return "registry.k8s.io/" + special.get(component, f"{component}:v{kubernetes}")


def upgrade_problem(old: Version, new: Version) -> str | None:
    """Say why a cluster at `old` cannot go straight to `new`."""
    if new < old:
        return f'Kubernetes cannot be downgraded from {old}; set it to "{old}" or later'
    if new.minor > old.minor + 1:
        step = f"1.{old.minor + 1}"
        return f'an upgrade from {old} cannot skip a minor; go to "{step}" first'
    return None


@dataclass(frozen=True)
class Chart:
    repository: str
    name: str
    version: str


@dataclass(frozen=True, order=True)
class Download:
    """One file that a node installs."""

    name: str
    version: str
    arch: Arch

    @property
    def id(self) -> str:
        return f"{self.name}-{self.version}-{self.arch}"

    @property
    def url(self) -> str:
        return self._address(0)

    @property
    def checksum_url(self) -> str:
        """The publisher's file: a bare digest, or lines of a digest and a file name."""
        return self._address(1)

    @property
    def sha256(self) -> str | None:
        return _pinned().get(self.id)

    def _address(self, which: int) -> str:
        folder, *names = _RELEASES[self.name]
        file = names[0].format(v=self.version, a=self.arch)
        return f"{folder}/{names[which]}".format(v=self.version, a=self.arch, file=file)


_KUBERNETES = "https://dl.k8s.io/release/v{v}/bin/linux/{a}"
_GITHUB = "https://github.com/%s/releases/download/v{v}"
_RELEASES: Mapping[str, tuple[str, str, str]] = {
    "kubeadm": (_KUBERNETES, "kubeadm", "{file}.sha256"),
    "kubelet": (_KUBERNETES, "kubelet", "{file}.sha256"),
    "kubectl": (_KUBERNETES, "kubectl", "{file}.sha256"),
    "containerd": (
        _GITHUB % "containerd/containerd",
        "containerd-{v}-linux-{a}.tar.gz",
        "{file}.sha256sum",
    ),
    "runc": (_GITHUB % "opencontainers/runc", "runc.{a}", "runc.sha256sum"),
    "cni-plugins": (
        _GITHUB % "containernetworking/plugins",
        "cni-plugins-linux-{a}-v{v}.tgz",
        "{file}.sha256",
    ),
    "crictl": (
        _GITHUB % "kubernetes-sigs/cri-tools",
        "crictl-v{v}-linux-{a}.tar.gz",
        "{file}.sha256",
    ),
    "etcd": (_GITHUB % "etcd-io/etcd", "etcd-v{v}-linux-{a}.tar.gz", "SHA256SUMS"),
}


@dataclass(frozen=True)
class Artifacts:
    """Every byte that a cluster, or one node of it, fetches."""

    downloads: tuple[Download, ...] = ()
    images: tuple[str, ...] = ()
    charts: tuple[Chart, ...] = ()
    arches: tuple[Arch, ...] = ("amd64",)


@cache
def _pinned() -> Mapping[str, str]:
    lines = files("kubeloft").joinpath("checksums.tsv").read_text().splitlines()[1:]
    return {"-".join(row[:3]): row[3] for row in map(str.split, lines)}
