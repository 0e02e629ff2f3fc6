"""A digest for each thing on a node that starts again when its files change."""

from collections import defaultdict
from collections.abc import Sequence

from kubeloft import versions
from kubeloft.render import control, kubeadm
from kubeloft.render.site import Site
from kubeloft.render.text import File

Restarts = dict[str, dict[str, str]]


def digests(site: Site, node: Sequence[File], server: Sequence[File]) -> Restarts:
    """systemd's units, static pods, and the workloads that kubeadm keeps for the whole cluster."""
    plan = site.plan
    units = defaultdict(list)
    for file in node:
        if file.restarts:
            units[file.restarts.removesuffix(".service")].append((file.path, file.text))
    texts = {file.path: file.text for file in server}
    pods = {pod: texts[f"{kubeadm.PATCHES}/{pod}+merge.yaml"] for pod in control.pods(site.node)}
    shared: dict[str, object] = {}
    if site.node.role == "control-plane":
        patch = texts.get(f"{kubeadm.PATCHES}/corednsdeployment+merge.yaml")
        shared["coredns"] = (versions.image("coredns", plan.version), patch)
        if not plan.needs.replaces_kube_proxy:
            shared["kube-proxy"] = (plan.spec.version, kubeadm.kube_proxy(plan))
    return {
        "units": {unit: site.digest(sorted(files)) for unit, files in units.items()},
        "pods": {pod: site.digest(text) for pod, text in pods.items()},
        "shared": {name: site.digest(inputs) for name, inputs in shared.items()},
    }
