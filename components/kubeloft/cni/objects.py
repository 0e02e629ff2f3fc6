"""Builders for the Kubernetes objects that pod networks and add-ons install."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from kubeloft.needs import API_PORT, Facts, FromPki

Json = dict[str, Any]
NAMESPACE = "kube-system"
READ = ("get", "list", "watch")
PRIVILEGED = {"privileged": True}
NET_ADMIN = {"capabilities": {"add": ["NET_ADMIN", "NET_RAW"]}}
PORTMAP = {"type": "portmap", "capabilities": {"portMappings": True}}
RESTRICTED = {  # What the `restricted` Pod Security Standard asks of a container.
    "runAsNonRoot": True,
    "runAsUser": 65534,
    "readOnlyRootFilesystem": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}
RBAC = "rbac.authorization.k8s.io"


@dataclass(frozen=True)
class Mount:
    """A volume, and the path at which a container sees it."""

    name: str
    path: str
    source: Json
    read_only: bool = False
    annotations: Mapping[str, str | FromPki] = field(default_factory=dict)

    @classmethod
    def host(
        cls,
        name: str,
        path: str,
        kind: str = "DirectoryOrCreate",
        *,
        at: str | None = None,
        read_only: bool = False,
    ) -> Self:
        """The node's `path`, seen at the same path unless `at` gives another."""
        return cls(name, at or path, {"hostPath": {"path": path, "type": kind}}, read_only)

    @classmethod
    def files(cls, name: str, path: str, texts: Mapping[str, str]) -> Self:
        """Files carried in the pod's annotations: unlike a ConfigMap's, a change restarts it."""
        keys = {file: f"kubeloft.io/{file}" for file in texts}
        items = [
            {"path": file, "fieldRef": {"fieldPath": f"metadata.annotations['{key}']"}}
            for file, key in keys.items()
        ]
        annotations = {keys[file]: text for file, text in texts.items()}
        return cls(name, path, {"downwardAPI": {"items": items}}, True, annotations)

    @classmethod
    def secret(cls, name: str, path: str, texts: Mapping[str, str]) -> Self:
        """The Secret that holds `texts`. A keyed digest of them restarts the pods on a change."""
        digest = FromPki(lambda pki: pki.derive(f"secret {sorted(texts.items())}").hex()[:12])
        source = {"secret": {"secretName": name}}
        return cls(name, path, source, True, {f"kubeloft.io/{name}-secret": digest})


CNI_BIN = Mount.host("cni-bin", "/opt/cni/bin")
CNI_CONF = Mount.host("cni-conf", "/etc/cni/net.d")
XTABLES_LOCK = Mount.host("xtables-lock", "/run/xtables.lock", "FileOrCreate")
MODULES = Mount.host("modules", "/lib/modules", "", read_only=True)


@dataclass(frozen=True)
class Container:
    name: str
    image: str
    command: Sequence[str] = ()  # Empty: the image's own.
    env: Mapping[str, str | Json] = field(default_factory=dict)  # A value, or a `valueFrom`.
    mounts: Sequence[Mount] = ()
    security: Mapping[str, Any] = field(default_factory=dict)
    requests: Mapping[str, str] = field(default_factory=dict)
    more: Mapping[str, Any] = field(default_factory=dict)  # Other fields, as the API takes them.

    def json(self) -> Json:
        return _present(
            name=self.name,
            image=self.image,
            command=list(self.command),
            env=[
                {"name": name, "value" if isinstance(value, str) else "valueFrom": value}
                for name, value in self.env.items()
            ],
            volumeMounts=[
                _present(name=each.name, mountPath=each.path, readOnly=each.read_only)
                for each in self.mounts
            ],
            securityContext=dict(self.security),
            resources=_present(requests=dict(self.requests)),
            **self.more,
        )


def pod_field(path: str) -> Json:
    """For `Container.env`: one of the pod's own fields, such as `spec.nodeName`."""
    return {"fieldRef": {"fieldPath": path}}


def secret_key(name: str, key: str) -> Json:
    """For `Container.env`: one value of a Secret."""
    return {"secretKeyRef": {"name": name, "key": key}}


def api_environment(facts: Facts) -> dict[str, str]:
    """Sends a client straight to the API, so that it need not wait for kube-proxy."""
    return {"KUBERNETES_SERVICE_HOST": facts.api_host, "KUBERNETES_SERVICE_PORT": str(API_PORT)}


def metadata(name: str, namespace: str = NAMESPACE) -> Json:
    return {"name": name, "namespace": namespace}


def namespaced(
    api_version: str, kind: str, name: str, namespace: str = NAMESPACE, **fields: Any
) -> Json:
    meta = metadata(name, namespace)
    return {"apiVersion": api_version, "kind": kind, "metadata": meta, **fields}


def privileged_namespace(name: str) -> Json:
    """A namespace whose pods may use the host, whatever the cluster's Pod Security default."""
    modes = ("enforce", "audit", "warn")
    labels = {f"pod-security.kubernetes.io/{mode}": "privileged" for mode in modes}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}


def rule(resources: Sequence[str], verbs: Sequence[str] = READ, group: str = "") -> Json:
    return {"apiGroups": [group], "resources": list(resources), "verbs": list(verbs)}


def account(
    name: str, rules: Sequence[Json], own_rules: Sequence[Json] = (), namespace: str = NAMESPACE
) -> list[Json]:
    """A service account with `rules` in the whole cluster, and `own_rules` in its namespace."""
    subject = _subject(name, namespace)
    own = _grant(name, own_rules, subject, "Role") if own_rules else []
    return [
        namespaced("v1", "ServiceAccount", name, namespace),
        *_grant(name, rules, subject),
        *own,
    ]


def user(name: str, rules: Sequence[Json]) -> list[Json]:
    """A ClusterRole, bound to whoever holds a client certificate for `name`."""
    return _grant(name, rules, {"apiGroup": RBAC, "kind": "User", "name": name})


def role_binding(name: str, role: str) -> Json:
    """Binds a Role in kube-system to the service account `name`."""
    ref = {"apiGroup": RBAC, "kind": "Role", "name": role}
    return namespaced(f"{RBAC}/v1", "RoleBinding", name, roleRef=ref, subjects=[_subject(name)])


def secret(name: str, texts: Mapping[str, Any], namespace: str = NAMESPACE) -> Json:
    """Each text may be a `FromPki`."""
    return namespaced("v1", "Secret", name, namespace, stringData=dict(texts))


def daemon_set(
    name: str,
    containers: Sequence[Container],
    init: Sequence[Container] = (),
    namespace: str = NAMESPACE,
    **pod: Any,
) -> Json:
    """A pod on every node's host network, as `account(name)`. `pod` adds to the pod's spec."""
    mounts = {mount.name: mount for each in (*init, *containers) for mount in each.mounts}
    annotations = {k: v for each in mounts.values() for k, v in each.annotations.items()}
    base = _present(
        hostNetwork=True,
        priorityClassName="system-node-critical",
        serviceAccountName=name,
        tolerations=[{"operator": "Exists"}],
        initContainers=[each.json() for each in init],
        containers=[each.json() for each in containers],
        volumes=[{"name": each.name, **each.source} for each in mounts.values()],
    )
    labels = {"app": name}
    template = {"metadata": _present(labels=labels, annotations=annotations), "spec": base | pod}
    # With minReadySeconds, a setting that crashes the agent stops the rollout at the first node.
    spec = {"minReadySeconds": 5, "selector": {"matchLabels": labels}, "template": template}
    return namespaced("apps/v1", "DaemonSet", name, namespace, spec=spec)


def controller(name: str, container: Container, namespace: str) -> Json:
    """A Deployment of one pod, as `account(name)`, for a program with no leader election."""
    # As for CoreDNS: the control plane has room for it if every other pool is tainted.
    # Tolerating every taint would put it back on a node that is being drained.
    tolerations: list[Json] = [
        {"key": key, "operator": "Exists"}
        for key in ("node-role.kubernetes.io/control-plane", "CriticalAddonsOnly")
    ]
    soon = {"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 30}  # Not 300.
    tolerations += [
        {"key": f"node.kubernetes.io/{k}", **soon} for k in ("not-ready", "unreachable")
    ]
    pod = {
        "serviceAccountName": name,
        "priorityClassName": "system-cluster-critical",
        "tolerations": tolerations,
        "containers": [container.json()],
    }
    labels = {"app": name}
    spec = {
        "replicas": 1,
        # `Recreate` would wait for ever for a pod on a dead node.
        "strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}},
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    }
    return namespaced("apps/v1", "Deployment", name, namespace, spec=spec)


def conflist(name: str, plugin: Json, version: str = "1.0.0") -> str:
    """A CNI configuration: `plugin`, then host ports."""
    return json.dumps({"name": name, "cniVersion": version, "plugins": [plugin, PORTMAP]})


def install(source: str, name: str) -> str:
    """A shell command that puts a CNI configuration in place, never half written."""
    return f"cp {source} {CNI_CONF.path}/.new && mv {CNI_CONF.path}/.new {CNI_CONF.path}/{name}"


def _subject(name: str, namespace: str = NAMESPACE) -> Json:
    return {"kind": "ServiceAccount", **metadata(name, namespace)}


def _grant(
    name: str, rules: Sequence[Json], subject: Json, kind: str = "ClusterRole"
) -> list[Json]:
    """A ClusterRole, or a Role in the namespace of `subject`, and its binding to `subject`."""
    head = {
        "apiVersion": f"{RBAC}/v1",
        "metadata": metadata(name, subject["namespace"]) if kind == "Role" else {"name": name},
    }
    role = {"apiGroup": RBAC, "kind": kind, "name": name}
    binding = {**head, "kind": f"{kind}Binding", "roleRef": role, "subjects": [subject]}
    return [{**head, "kind": kind, "rules": list(rules)}, binding]


def _present(**fields: Any) -> Json:
    return {key: value for key, value in fields.items() if value}
