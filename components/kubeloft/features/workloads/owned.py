"""The objects that kubeloft installs, which a manifest or a chart may not take over."""

from collections.abc import Iterable, Iterator, Mapping

from kubeloft.features.workloads.kinds import Identity
from kubeloft.features.workloads.manifests import Manifest
from kubeloft.features.workloads.spec import ChartSpec
from kubeloft.needs import Object, Release

TAKEN = "kubeloft installs this object; remove it here, and use the stack file's keys"
_SYSTEM = "kube-system"
# What the steps write, most of it by kubeadm's phases.
_OF_STEPS = (
    Identity("coordination.k8s.io", "Lease", _SYSTEM, "kubeloft-rollout"),
    Identity("", "ConfigMap", _SYSTEM, "kubeloft-addons"),
    Identity("apps", "Deployment", _SYSTEM, "coredns"),
    Identity("", "ConfigMap", _SYSTEM, "coredns"),
    Identity("", "ConfigMap", _SYSTEM, "kubeadm-config"),
    Identity("", "ConfigMap", _SYSTEM, "kubelet-config"),
    Identity("", "ConfigMap", "kube-public", "cluster-info"),
)
_KUBE_PROXY = (
    Identity("apps", "DaemonSet", _SYSTEM, "kube-proxy"),
    Identity("", "ConfigMap", _SYSTEM, "kube-proxy"),
)


class Owned:
    def __init__(self, objects: Iterable[Object], *, kube_proxy: bool) -> None:
        self._objects = {*_OF_STEPS, *(_KUBE_PROXY if kube_proxy else ())}
        self._releases = set()
        for each in objects:
            if isinstance(each, Release):
                self._releases.add((each.namespace, each.name))
            else:
                self._objects.add(Identity.of(each))

    @property
    def namespaces(self) -> set[str]:
        declared = {each.name for each in self._objects if each.built_in_kind == "Namespace"}
        return declared | {namespace for namespace, _ in self._releases}

    def problems(
        self, manifests: Iterable[Manifest], charts: Mapping[str, ChartSpec]
    ) -> Iterator[str]:
        for each in manifests:
            own = each.identity
            if own in self._objects:
                yield each.problem(TAKEN)
            elif own.built_in_kind == "Node":
                yield each.problem("set a node's labels and taints under `pools`")
        for name, chart in charts.items():
            if (chart.namespace, name) in self._releases:
                yield (
                    f"charts.{name}: kubeloft installs a release of this name in "
                    f"{chart.namespace}; remove it here, or use another name"
                )
