"""metrics-server, for `kubectl top` and the horizontal pod autoscaler."""

from base64 import b64encode
from collections.abc import Sequence
from typing import ClassVar

from pydantic import Field

from kubeloft.cni import objects as k
from kubeloft.cni.objects import Container, Json, Mount
from kubeloft.model import Release, Whole
from kubeloft.needs import Facts, Flow, FromPki, Needs, Object, Part, Role
from kubeloft.pki import Pair, Pki

_NAME = "metrics-server"
_LABELS = {"app": _NAME}
_KUBELET_PORT = 10250
_PORT = 4443


class MetricsServer(Part):
    # By default each kubelet signs its own serving certificate.
    trust: ClassVar[str] = "--kubelet-insecure-tls"
    replicas: Whole = Field(default=1, ge=1, le=10, description="How many pods serve it.")
    version: Release = Field(default="0.8.1", description="Its image's version.")

    @property
    def image(self) -> str:
        return f"registry.k8s.io/metrics-server/metrics-server:v{self.version}"

    def needs(self, facts: Facts) -> Needs:
        reason = "the kubelet, for metrics-server"
        hosts: tuple[Role, ...] = ("control-plane", "worker")
        flows = [Flow("tcp", _KUBELET_PORT, reason=reason, sources=hosts)]
        if facts.nodes_see_pod_addresses:
            flows.append(Flow("tcp", _KUBELET_PORT, reason=reason, ranges=facts.pods))
        return Needs(flows=tuple(flows), other_images=(self.image,))

    def objects(self, facts: Facts) -> Sequence[Object]:
        pair = {
            "tls.crt": FromPki(lambda pki: _serving(pki).cert),
            "tls.key": FromPki(lambda pki: _serving(pki).key),
        }
        ports = [{"name": "https", "port": 443, "targetPort": _PORT}]
        return [
            *_rbac(),
            k.secret(_NAME, pair),
            self._deployment(),
            k.namespaced("v1", "Service", _NAME, spec={"selector": _LABELS, "ports": ports}),
            _api_service(),
        ]

    def _deployment(self) -> Json:
        tls = Mount("tls", "/tls", {"secret": {"secretName": _NAME}}, read_only=True)
        spread = {
            "maxSkew": 1,
            "topologyKey": "kubernetes.io/hostname",
            "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": {"matchLabels": _LABELS},
        }
        pod = {
            "serviceAccountName": _NAME,
            "priorityClassName": "system-cluster-critical",
            "topologySpreadConstraints": [spread],
            "containers": [_container(self.image, tls, self.trust).json()],
            "volumes": [{"name": tls.name, **tls.source}],
        }
        spec = {
            "replicas": self.replicas,
            "selector": {"matchLabels": _LABELS},
            "template": {"metadata": {"labels": _LABELS}, "spec": pod},
        }
        return k.namespaced("apps/v1", "Deployment", _NAME, spec=spec)


class VerifyingMetricsServer(MetricsServer):
    """For kubelets whose serving certificates come from the cluster's CA."""

    trust = "--kubelet-certificate-authority=/var/run/secrets/kubernetes.io/serviceaccount/ca.crt"


def _serving(pki: Pki) -> Pair:
    return pki.certificate(f"kubeloft:{_NAME}", [f"{_NAME}.{k.NAMESPACE}.svc"])


def _container(image: str, tls: Mount, trust: str) -> Container:
    def probe(path: str) -> Json:
        return {"httpGet": {"scheme": "HTTPS", "port": _PORT, "path": path}, "periodSeconds": 5}

    args = [
        f"--secure-port={_PORT}",
        f"--tls-cert-file={tls.path}/tls.crt",
        f"--tls-private-key-file={tls.path}/tls.key",
        "--metric-resolution=15s",
        "--kubelet-preferred-address-types=InternalIP",  # No DNS knows the nodes' names.
        trust,
    ]
    more = {
        "args": args,
        "readinessProbe": probe("/readyz"),
        "livenessProbe": probe("/livez") | {"failureThreshold": 12},
    }
    requests = {"cpu": "100m", "memory": "200Mi"}
    return Container(
        _NAME, image, mounts=[tls], security=k.RESTRICTED, requests=requests, more=more
    )


def _api_service() -> Json:
    return {
        "apiVersion": "apiregistration.k8s.io/v1",
        "kind": "APIService",
        "metadata": {"name": "v1beta1.metrics.k8s.io"},
        "spec": {
            "group": "metrics.k8s.io",
            "version": "v1beta1",
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
            "service": k.metadata(_NAME),
            "caBundle": FromPki(lambda pki: b64encode(pki.bundle.encode()).decode()),
        },
    }


def _rbac() -> list[Json]:
    rules = [
        k.rule(["nodes", "pods"]),
        k.rule(["nodes/metrics"], ["get"]),
        # It has the API server authenticate and authorise its callers.
        k.rule(["tokenreviews"], ["create"], "authentication.k8s.io"),
        k.rule(["subjectaccessreviews"], ["create"], "authorization.k8s.io"),
    ]
    front_proxy = k.role_binding(_NAME, "extension-apiserver-authentication-reader")
    labels = {f"{k.RBAC}/aggregate-to-view": "true"}  # `edit` and `admin` include `view`.
    readers = {
        "apiVersion": f"{k.RBAC}/v1",
        "kind": "ClusterRole",
        "metadata": {"name": "metrics-reader", "labels": labels},
        "rules": [k.rule(["nodes", "pods"], group="metrics.k8s.io")],
    }
    return [*k.account(_NAME, rules), front_proxy, readers]
