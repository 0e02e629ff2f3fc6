"""Checks of the versions that a stack sets for etcd, CoreDNS, runc and the CNI plugins."""

from collections.abc import Iterator

from kubeloft import versions
from kubeloft.spec.cluster import ClusterSpec
from kubeloft.versions import Version
from kubeloft.versions.minors import MINORS


def problems(spec: ClusterSpec) -> Iterator[str]:
    # A member cannot go back to an earlier minor, so only the Kubernetes version moves that.
    default = Version.parse(_defaults(spec)["etcd"][1])
    if spec.etcd.version and Version.parse(spec.etcd.version)[:2] != default[:2]:
        yield (
            f'etcd.version: "{spec.etcd.version}": `version` "{spec.version}" comes with etcd '
            f"{default}; set a patch of {default.major}.{default.minor}, or remove it"
        )


def warnings(spec: ClusterSpec) -> Iterator[str]:
    for key, (chosen, default) in _defaults(spec).items():
        if chosen and Version.parse(chosen) < Version.parse(default):
            yield f'{key}.version: "{chosen}" is older than the default, {default}; remove it'


def _defaults(spec: ClusterSpec) -> dict[str, tuple[str | None, str]]:
    minor = MINORS[Version.parse(spec.version).minor]
    return {
        "etcd": (spec.etcd.version, minor.etcd),
        "dns": (spec.dns.version, minor.coredns),
        "runc": (spec.runc.version, versions.RUNC),
        "cniPlugins": (spec.cni_plugins.version, versions.CNI_PLUGINS),
    }
