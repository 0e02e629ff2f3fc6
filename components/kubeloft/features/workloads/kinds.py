"""What is known of Kubernetes's own kinds and objects, without asking an API server."""

import re
from collections.abc import Mapping
from enum import IntEnum
from typing import Any, NamedTuple, Self

_RBAC, _ADMISSION = "rbac.authorization.k8s.io", "admissionregistration.k8s.io"
_GROUPS = {"", "apps", "autoscaling", "batch", "extensions", "policy", _RBAC, _ADMISSION} | {
    f"{each}.k8s.io"
    for each in (
        *("apiextensions", "apiregistration", "certificates", "coordination", "discovery"),
        *("events", "flowcontrol.apiserver", "networking", "node", "resource", "scheduling"),
        *("storage", "storagemigration"),
    )
}
CRD = "CustomResourceDefinition"
_CLUSTER_WIDE = {
    *("APIService", "CSIDriver", "CSINode", "CertificateSigningRequest", "ClusterRole", CRD),
    *("ClusterRoleBinding", "ClusterTrustBundle", "DeviceClass", "DeviceTaintRule", "FlowSchema"),
    *("IPAddress", "IngressClass", "Namespace", "Node", "PersistentVolume", "PriorityClass"),
    *("PriorityLevelConfiguration", "ResourceSlice", "RuntimeClass", "ServiceCIDR"),
    *("StorageClass", "StorageVersionMigration", "VolumeAttachment", "VolumeAttributesClass"),
}
CONTROLLERS = ("DaemonSet", "Deployment", "StatefulSet")
_WORKLOADS = {
    *CONTROLLERS,
    *("CronJob", "HorizontalPodAutoscaler", "Ingress", "Job", "Pod", "ReplicaSet"),
    *("ReplicationController", "Service"),
}
NAMESPACES = ("default", "kube-node-lease", "kube-public", "kube-system")

# What the control plane and kubeadm make: for each kind, a pattern of `namespace/name` or `name`.
_ROLES = (
    r"admin|cluster-admin|edit|view|kubeadm:.*|system:(aggregate-to-(admin|edit|view)|"
    r"auth-delegator|basic-user|(certificates\.k8s\.io|controller):.*|cluster-trust-bundle-"
    r"discovery|coredns|discovery|heapster|kube-(aggregator|controller-manager|dns|scheduler)|"
    r"kubelet-api-admin|monitoring|node(-bootstrapper|-problem-detector|-proxier)?|persistent-"
    r"volume-provisioner|public-info-viewer|service-account-issuer-discovery|volume-scheduler)"
)
_OWN_ROLES = (
    r"kube-(public|system)/(kubeadm:.*|kube-proxy|system:(:|controller:).*|"
    r"extension-apiserver-authentication-reader)"
)
_CONTROLLER_ACCOUNTS = (
    "attachdetach|certificate|clusterrole-aggregation|cronjob|daemon-set|deployment|"
    "device-taint-eviction|disruption|endpoint|endpointslice|endpointslicemirroring|"
    "ephemeral-volume|expand|job|namespace|node|pv-protection|pvc-protection|replicaset|"
    "replication|resource-claim|resourcequota|route|service|service-account|service-cidrs|"
    "statefulset|ttl|ttl-after-finished|validatingadmissionpolicy-status|"
    "volumeattributesclass-protection"
)
_EXISTING = {
    "APIService": r"v\w+\.(" + "|".join(map(re.escape, _GROUPS)) + r"|auth\w+\.k8s\.io)",
    "ClusterRole": _ROLES,
    "ClusterRoleBinding": _ROLES,
    "ConfigMap": r".*/kube-root-ca\.crt|kube-system/(extension-apiserver-authentication|"
    r"kube-apiserver-legacy-service-account-token-tracking)",
    "EndpointSlice": "default/kubernetes",
    "Endpoints": "default/kubernetes|kube-system/kube-dns",
    "FlowSchema": r"catch-all|endpoint-controller|exempt|global-default|kube-(controller-manager|"
    r"scheduler|system-service-accounts)|probes|service-accounts|system-(leader-election|"
    r"node-high|nodes)|workload-leader-election",
    "Namespace": "|".join(NAMESPACES),
    "PriorityClass": "system-(cluster|node)-critical",
    "PriorityLevelConfiguration": "catch-all|exempt|global-default|leader-election|node-high|"
    "system|workload-(high|low)",
    "Role": _OWN_ROLES,
    "RoleBinding": _OWN_ROLES,
    "Service": "default/kubernetes|kube-system/kube-dns",
    "ServiceAccount": rf".*/default|kube-system/(({_CONTROLLER_ACCOUNTS})-controller|"
    r"bootstrap-signer|coredns|(generic|pod)-garbage-collector|horizontal-pod-autoscaler|"
    r"kube-proxy|legacy-service-account-token-cleaner|persistent-volume-binder|"
    r"root-ca-cert-publisher|token-cleaner)",
    "ServiceCIDR": "kubernetes",
}


class Stage(IntEnum):
    """The order in which objects are applied."""

    DEFINITIONS = 0  # Namespaces and CRDs.
    SETTINGS = 1  # What a chart may need: Secrets, ConfigMaps, accounts, roles, claims.
    CHARTS = 2
    LATE_NAMESPACES = 3  # Those that nothing declares, but that a chart may have made.
    LATE_SETTINGS = 4
    WORKLOADS = 5
    CUSTOM = 6
    ADMISSION = 7  # A webhook refuses writes until its pods are ready.


class Identity(NamedTuple):
    """What makes two objects the same to the API server. The version is no part of it."""

    group: str
    kind: str
    namespace: str  # Empty for a kind that has none.
    name: str

    @classmethod
    def of(cls, body: Mapping[str, Any]) -> Self:
        group, kind = body["apiVersion"].rpartition("/")[0], body["kind"]
        wide = group == _ADMISSION or (is_built_in(group) and kind in _CLUSTER_WIDE)
        namespace = "" if wide else body["metadata"].get("namespace") or "default"
        return cls(group, kind, namespace, body["metadata"]["name"])

    @classmethod
    def of_namespace(cls, name: str) -> Self:
        return cls("", "Namespace", "", name)

    def __str__(self) -> str:
        return f"{self.kind} {self.path}"

    @property
    def path(self) -> str:
        return f"{self.namespace}/{self.name}".removeprefix("/")

    @property
    def built_in_kind(self) -> str | None:
        return self.kind if is_built_in(self.group) else None

    @property
    def exists_already(self) -> bool:
        pattern = _EXISTING.get(self.built_in_kind or "")
        return bool(pattern and re.fullmatch(pattern, self.path))

    @property
    def stage(self) -> Stage:
        if not self.built_in_kind:
            return Stage.CUSTOM
        if self.kind in ("Namespace", CRD):
            return Stage.DEFINITIONS
        if self.group == _ADMISSION or self.kind == "APIService":
            return Stage.ADMISSION
        return Stage.WORKLOADS if self.kind in _WORKLOADS else Stage.SETTINGS


def is_built_in(group: str) -> bool:
    return group in _GROUPS


def inside(value: Any, *path: str) -> Any:
    """A field of an object that nothing has validated; None where there is none."""
    for key in path:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value
