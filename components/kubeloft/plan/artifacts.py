"""What each node fetches. Mirror checks, bundles and rendered configuration all read this list."""

from collections.abc import Sequence

from kubeloft import versions
from kubeloft.needs import Needs
from kubeloft.plan.nodes import Node
from kubeloft.spec.cluster import ClusterSpec
from kubeloft.versions import Artifacts, Download, Version
from kubeloft.versions.minors import MINORS, Minor

CONTROL_PLANE = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")


def row(spec: ClusterSpec) -> Minor:
    """The versions that come with the Kubernetes minor, unless the stack sets them."""
    own = MINORS[Version.parse(spec.version).minor]
    return own._replace(etcd=spec.etcd.version or own.etcd, coredns=spec.dns.version or own.coredns)


def image(spec: ClusterSpec, component: str) -> str:
    return versions.image(component, Version.parse(spec.version), row(spec))


def of_node(spec: ClusterSpec, needs: Needs, node: Node) -> Artifacts:
    """What the node installs or pulls before it joins."""
    programs = {
        "containerd": node.containerd.version,
        "runc": spec.runc.version or versions.RUNC,
        "cni-plugins": spec.cni_plugins.version or versions.CNI_PLUGINS,
        "crictl": versions.CRICTL,
        "kubeadm": spec.version,
        "kubelet": spec.version,
    }
    components = ["pause"] if needs.replaces_kube_proxy else ["pause", "kube-proxy"]
    if node.role != "etcd":
        components.append("coredns")
    if node.role == "control-plane":
        programs["kubectl"] = spec.version
        components += CONTROL_PLANE
    if node.is_server:
        programs["etcd"] = row(spec).etcd
    if node.runs_etcd:
        components.append("etcd")
    return Artifacts(
        downloads=tuple(Download(name, each, node.arch) for name, each in programs.items()),
        images=(*(image(spec, name) for name in components), *needs.images),
        arches=(node.arch,),
    )


def of_cluster(spec: ClusterSpec, needs: Needs, nodes: Sequence[Node]) -> Artifacts:
    kinds = {(node.role, node.arch, node.containerd.version): node for node in nodes}
    each = [of_node(spec, needs, node) for node in kinds.values()]
    images = {image for one in each for image in one.images}
    return Artifacts(
        downloads=tuple(sorted({download for one in each for download in one.downloads})),
        images=tuple(sorted({*images, *needs.other_images, versions.PROBE_IMAGE})),
        charts=needs.charts,
        arches=tuple(sorted({node.arch for node in nodes})),
    )
