"""A digest for each thing on a node that starts again when its files change."""

from collections import defaultdict
from collections.abc import Sequence

from kubeloft.node import kubeadm, static_pods
from kubeloft.node.context import NodeContext
from kubeloft.node.text import File
from kubeloft.plan.artifacts import image

Restarts = dict[str, dict[str, str]]


def digests(context: NodeContext, node: Sequence[File], control: Sequence[File]) -> Restarts:
    """systemd's units, static pods, and the workloads that kubeadm keeps for the whole cluster."""
    plan = context.plan
    units = defaultdict(list)
    for file in node:
        if file.restarts:
            units[file.restarts.removesuffix(".service")].append((file.path, file.text))
    texts = {file.path: file.text for file in control}
    pods = {
        pod: texts[f"{kubeadm.PATCHES}/{pod}+merge.yaml"] for pod in static_pods.pods(context.node)
    }
    shared: dict[str, object] = {}
    if context.node.role == "control-plane":
        patch = texts.get(f"{kubeadm.PATCHES}/corednsdeployment+merge.yaml")
        repair = [plan.spec.addons.repair] if plan.spec.addons.repair else []
        own = [texts[static_pods.DNS_PATCH]] if static_pods.DNS_PATCH in texts else []
        shared["coredns"] = (image(plan.spec, "coredns"), patch, *repair, *own)
        if not plan.needs.replaces_kube_proxy:
            shared["kube-proxy"] = (plan.spec.version, kubeadm.kube_proxy(plan), *repair)
    return {
        "units": {unit: context.digest(sorted(files)) for unit, files in units.items()},
        "pods": {pod: context.digest(text) for pod, text in pods.items()},
        "shared": {name: context.digest(inputs) for name, inputs in shared.items()},
    }
