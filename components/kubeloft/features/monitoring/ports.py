"""Each component's metrics port: the setting that binds it, and the traffic that reaches it."""

from collections.abc import Iterator

from kubeloft.model import host_port
from kubeloft.needs import ROLES, Facts, Flow, Needs, Part, Role

_CONTROL: tuple[Role, ...] = ("control-plane",)
_PORTS: dict[str, tuple[int, tuple[Role, ...]]] = {
    "kube-controller-manager": (10257, _CONTROL),
    "kube-scheduler": (10259, _CONTROL),
    "etcd": (2381, ("control-plane", "etcd")),
    "the kubelet": (10250, ROLES),
    "kube-proxy": (10249, ROLES),
}


class Monitoring(Part):
    def needs(self, facts: Facts) -> Needs:
        return Needs(flows=tuple(_flows(facts)))


def settings(component: str, facts: Facts) -> dict[str, str]:
    """Every address, so that the probes on loopback go on working."""
    anywhere = "0.0.0.0" if facts.families[0] == 4 else "::"
    port = host_port(anywhere, _PORTS[component][0])
    if component == "etcd":
        return {"listen-metrics-urls": f"http://{port}"}
    return {"metricsBindAddress": port} if component == "kube-proxy" else {"bind-address": anywhere}


def _flows(facts: Facts) -> Iterator[Flow]:
    """A pod's traffic to another node leaves with its own node's address, as a rule."""
    for name, (port, targets) in _PORTS.items():
        reason = f"metrics of {name}"
        yield Flow("tcp", port, reason=reason, sources=("control-plane", "worker"), targets=targets)
        if facts.nodes_see_pod_addresses:
            yield Flow("tcp", port, reason=reason, ranges=facts.pods, targets=targets)
