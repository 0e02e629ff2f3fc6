"""The pieces from which the cloud controller's and the CSI driver's objects are built."""

from collections.abc import Mapping, Sequence
from typing import Any

NAMESPACE = "kube-system"
READ = "get list watch"

_RBAC = "rbac.authorization.k8s.io"

Manifest = dict[str, Any]
Grant = tuple[str, str, str]  # An API group, its resources and the verbs; spaces separate words.


def namespaced(api_version: str, kind: str, name: str, **body: Any) -> Manifest:
    metadata = {"name": name, "namespace": NAMESPACE}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}


def account(name: str, everywhere: Sequence[Grant], here: Sequence[Grant] = ()) -> list[Manifest]:
    """A service account with rights in the whole cluster, and more in its own namespace."""
    found = [namespaced("v1", "ServiceAccount", name)]
    subjects = [{"kind": "ServiceAccount", "name": name, "namespace": NAMESPACE}]
    for kind, grants in (("ClusterRole", everywhere), ("Role", here)):
        scope = {"namespace": NAMESPACE} if kind == "Role" else {}
        head = {"apiVersion": f"{_RBAC}/v1", "metadata": {"name": name, **scope}}
        rules = [
            {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split()}
            for group, resources, verbs in grants
        ]
        role = {"apiGroup": _RBAC, "kind": kind, "name": name}
        if rules:
            found.append({**head, "kind": kind, "rules": rules})
            found.append({**head, "kind": f"{kind}Binding", "roleRef": role, "subjects": subjects})
    return found


def daemon_set(name: str, pod: Mapping[str, Any], *, control_plane: bool) -> Manifest:
    """On the host's network, since only that reaches the metadata service."""
    labels = {"app.kubernetes.io/name": name}
    spec = {
        "serviceAccountName": name,
        "hostNetwork": True,
        "priorityClassName": f"system-{'cluster' if control_plane else 'node'}-critical",
        "tolerations": [{"operator": "Exists"}],
        **pod,
    }
    if control_plane:  # Only those VMs have a service account.
        spec["nodeSelector"] = {"node-role.kubernetes.io/control-plane": ""}
    template = {"metadata": {"labels": labels}, "spec": spec}
    body = {"selector": {"matchLabels": labels}, "template": template}
    return namespaced("apps/v1", "DaemonSet", name, spec=body)
