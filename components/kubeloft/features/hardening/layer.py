"""The settings that `hardening: cis` stands for. Where the user sets the same one, theirs wins."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from kubeloft.addons.metrics_server import VerifyingMetricsServer
from kubeloft.features.hardening import documents
from kubeloft.features.hardening.documents import ADMISSION, AUTHENTICATION, SCHEDULER, C
from kubeloft.spec.components import ApiServerSpec, KubeletSpec, StaticPodSpec

if TYPE_CHECKING:
    from kubeloft.spec.cluster import ClusterSpec

_NO_PROFILES = {"profiling": "false"}
_API_SERVER = _NO_PROFILES | {
    "audit-log-maxbackup": "10",
    "kubelet-certificate-authority": "/etc/kubernetes/pki/ca.crt",
    "service-account-extend-token-expiration": "false",
}
# kubeloft labels the namespaces that it makes itself. Helm and Calico's operator make these.
_CALICO = ("calico-system", "tigera-operator")


def applied(spec: "ClusterSpec") -> "ClusterSpec":
    if spec.hardening == "none":
        return spec
    addons = spec.addons
    if own := addons.metrics_server:
        verifying = VerifyingMetricsServer.model_construct(own.model_fields_set, **dict(own))
        addons = addons.model_copy(update={"metrics_server": verifying})
    layered = {
        "addons": addons,
        "api_server": _api_server(spec),
        "controller_manager": _over(_NO_PROFILES, spec.controller_manager),
        "scheduler": _scheduler(spec.scheduler),
        "kubelet": KubeletSpec(config={"serverTLSBootstrap": True}).under(spec.kubelet),
    }
    return spec.model_copy(update=layered)


def privileged_namespaces(spec: "ClusterSpec") -> list[str]:
    return ["kube-system", *(_CALICO if spec.cni.kind == "calico" else ())]


def _api_server(spec: "ClusterSpec") -> ApiServerSpec:
    oidc, exempt = spec.api_server.oidc, privileged_namespaces(spec)
    server = _over(_API_SERVER, spec.api_server).model_copy(update={"oidc": None})
    server = AUTHENTICATION.amended(server, lambda own: documents.authentication(own, oidc))
    return ADMISSION.amended(server, lambda own: documents.admission(own, exempt))


def _scheduler(scheduler: StaticPodSpec) -> StaticPodSpec:
    if scheduler.flag("config"):  # Beside a file, the scheduler ignores `--profiling`.
        return SCHEDULER.amended(scheduler, lambda own: {"enableProfiling": False} | own)
    return _over(_NO_PROFILES, scheduler)


def _over(flags: Mapping[str, str], component: C) -> C:
    return component.model_copy(update={"extra_args": {**flags, **component.extra_args}})
