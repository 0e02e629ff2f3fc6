"""The versions, images and checksums of what every node runs."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Literal, NamedTuple, Self

from kubeloft.versions.minors import MINORS, Minor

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


def image(component: str, kubernetes: Version, minor: Minor | None = None) -> str:
    """Return the image of a component that kubeadm runs."""
    minor = minor or MINORS[kubernetes.minor]
    special = {
        "etcd": f"etcd:{minor.etcd}-0",
        "coredns": f"coredns/coredns:v{minor.coredns}",
        "pause": f"pause:{minor.pause}",
    }
    return "registry.k8s.io/" + special.get(component, f"{component}:v{kubernetes}")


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
        return pinned().get(self.id)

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
def pinned() -> Mapping[str, str]:
    lines = files(__name__).joinpath("checksums.tsv").read_text().splitlines()[1:]
    return {"-".join(row[:3]): row[3] for row in map(str.split, lines)}
