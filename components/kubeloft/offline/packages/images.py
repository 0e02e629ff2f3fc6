"""Images under their upstream names, with their programs at upstream's paths."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from importlib.resources import as_file, files
from pathlib import Path
from typing import Any

from kubeloft.clients.oci import Reference
from kubeloft.offline.packages import debian, downloads, go, host, recipes
from kubeloft.offline.packages.archives import Entries, Folder
from kubeloft.toolchain.cache import cached

KUBE_ROUTER = "2.1.0"  # Proxies refuse the current releases.
_PATH = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_base = cache(debian.base)


@dataclass(frozen=True)
class Image:
    layers: Sequence[Entries]
    entrypoint: Sequence[str] = ()
    command: Sequence[str] = ()
    user: str = ""

    @property
    def config(self) -> dict[str, Any]:
        values = {"Entrypoint": list(self.entrypoint), "Cmd": list(self.command), "User": self.user}
        return {"Env": [_PATH], **{key: value for key, value in values.items() if value}}


def recipe(reference: str) -> Callable[[], Image] | None:
    """Return what makes the image. One named by its digest can only be upstream's own."""
    name = str(Reference.parse(reference))
    for pattern, make in _RECIPES.items():
        if "@" not in name and (found := re.fullmatch(pattern, name)):
            return partial(make, *found.groups())
    return None


def _pause() -> Image:
    def make(folder: Path) -> None:
        host.ensure()
        with as_file(files(__package__) / "pause.c") as source:
            host.run("gcc", "-Os", "-static", "-s", "-o", folder / "pause", source)

    program = cached("packages/pause-1", make) / "pause"
    return Image([{"pause": program}], ["/pause"], user="65535:65535")


def _kubernetes(name: str, version: str) -> Image:
    # conda-forge's builds need glibc's loader.
    return Image([_base(), {f"usr/local/bin/{name}": downloads.kubernetes(name, version)}])


def _etcd(version: str) -> Image:
    programs = go.programs(recipes.etcd(version), "usr/local/bin/")
    return Image([{**debian.SKELETON, **programs}], command=["/usr/local/bin/etcd"])


def _coredns(version: str) -> Image:
    # As root: another user would need a file capability to keep NET_BIND_SERVICE.
    return Image([{**debian.SKELETON, **go.programs(recipes.coredns(version))}], ["/coredns"])


def _flannel(version: str) -> Image:
    programs = go.programs(recipes.flannel(version), "opt/bin/")
    return Image([_base(), programs], ["/opt/bin/flanneld"])


def _flannel_plugin() -> Image:
    return Image([_base(), go.programs(recipes.flannel_plugin())], command=["sh"])


def _busybox() -> Image:
    return Image([debian.busybox()], command=["sh"])


def _registry(tag: str) -> Image:
    path = f"etc/{'docker/registry' if tag.startswith('2') else 'distribution'}/config.yml"
    storage = {"filesystem": {"rootdirectory": "/var/lib/registry"}}
    settings = json.dumps({"version": "0.1", "storage": storage, "http": {"addr": ":5000"}})
    # Not bin/registry: unpacking that would put a folder in place of the base's link.
    program = debian.program("docker-registry", "usr/bin/registry")
    layer = {**program, path: settings, "var/lib/registry": Folder()}
    return Image([_base(), layer], ["/bin/registry", "serve"], [f"/{path}"])


def _haproxy() -> Image:
    layer = debian.program("haproxy", "usr/local/sbin/haproxy")
    command = ["haproxy", "-W", "-db", "-f", "/usr/local/etc/haproxy/haproxy.cfg"]
    return Image([_base(), layer], command=command, user="99:99")


def _kube_router() -> Image:
    programs = go.programs(recipes.kube_router(KUBE_ROUTER), "usr/local/bin/")
    return Image([_base(), programs], ["/usr/local/bin/kube-router"])


def _metrics_server(version: str) -> Image:
    programs = go.programs(recipes.metrics_server(version))
    return Image([{**debian.SKELETON, **programs}], ["/metrics-server"], user="65534")


def _metallb(name: str, version: str) -> Image:
    program = go.programs(recipes.metallb(version))[name]
    return Image([{**debian.SKELETON, name: program}], [f"/{name}"])


def _local_path_provisioner(version: str) -> Image:
    programs = go.programs(recipes.local_path_provisioner(version), "usr/bin/")
    return Image([{**debian.SKELETON, **programs}], command=["/usr/bin/local-path-provisioner"])


_K8S = r"registry\.k8s\.io"
_VERSION = r"(\d+\.\d+\.\d+)"
_RECIPES: Mapping[str, Callable[..., Image]] = {
    rf"{_K8S}/pause:.+": _pause,
    rf"{_K8S}/(kube-(?:apiserver|controller-manager|scheduler|proxy)):v{_VERSION}": _kubernetes,
    rf"{_K8S}/etcd:{_VERSION}-\d+": _etcd,
    rf"{_K8S}/coredns/coredns:v{_VERSION}": _coredns,
    rf"{_K8S}/metrics-server/metrics-server:v{_VERSION}": _metrics_server,
    rf"ghcr\.io/flannel-io/flannel:v{_VERSION}": _flannel,
    r"ghcr\.io/flannel-io/flannel-cni-plugin:.+": _flannel_plugin,
    r"docker\.io/library/busybox:.+": _busybox,
    r"docker\.io/library/registry:(.+)": _registry,
    r"docker\.io/library/haproxy:.+": _haproxy,
    r"docker\.io/cloudnativelabs/kube-router:.+": _kube_router,
    rf"quay\.io/metallb/(controller|speaker):v{_VERSION}": _metallb,
    rf"docker\.io/rancher/local-path-provisioner:v{_VERSION}": _local_path_provisioner,
}
