"""What kubeloft adds to the CoreDNS that kubeadm installs."""

from collections.abc import Sequence

from kubeloft.needs import Facts, Object, Part

_PODS = {"k8s-app": "kube-dns"}


class Dns(Part):
    def objects(self, facts: Facts) -> Sequence[Object]:
        meta = {"name": "kubeloft-dns", "namespace": "kube-system"}
        budget = {
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            "metadata": meta,
            "spec": {
                "maxUnavailable": 1,
                "selector": {"matchLabels": _PODS},
                "unhealthyPodEvictionPolicy": "AlwaysAllow",
            },
        }
        if facts.dns_address == facts.services[0][10]:
            return [budget]
        # kubeadm's own Service always takes the tenth address.
        ports = [{"name": each.lower(), "port": 53, "protocol": each} for each in ("UDP", "TCP")]
        spec = {"clusterIP": str(facts.dns_address), "selector": _PODS, "ports": ports}
        return [budget, {"apiVersion": "v1", "kind": "Service", "metadata": meta, "spec": spec}]
