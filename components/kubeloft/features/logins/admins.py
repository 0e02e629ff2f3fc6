"""`certificates.admin`. No certificate can be revoked, but the group that it names can."""

from kubeloft.clients.kube import Json, Kube
from kubeloft.features.logins.requests import FIRST_GROUP, Admins, group
from kubeloft.waiting import NotYet, until

_RBAC = "rbac.authorization.k8s.io"
# kubeadm puts these in the first group too: the nodes' admin.conf, and the API server as the
# kubelets' client. They keep their rights by their names.
_OWN = ("kubernetes-admin", "kube-apiserver-kubelet-client")


def grant(request: Admins) -> None:
    """First, so that a run that fails leaves the last output working."""
    _bind(request, revoking=False)


def revoke(request: Admins) -> None:
    _bind(request, revoking=True)


def _bind(request: Admins, *, revoking: bool) -> None:
    """kubeadm would make its binding again if it were deleted, so its subjects change instead."""
    kube = Kube.minted(request["cluster"])
    wanted = [
        *(_subject("User", each) for each in _OWN),
        _subject("Group", group(request["admin"])),
    ]

    def is_earlier(subject: Json) -> bool:
        ours = subject["name"] == FIRST_GROUP or subject["name"].startswith("kubeloft:admins:")
        return revoking and ours and subject["kind"] == "Group"

    def attempt() -> None:
        if not (binding := kube.get("ClusterRoleBinding", FIRST_GROUP)):
            role = {"apiGroup": _RBAC, "kind": "ClusterRole", "name": "cluster-admin"}
            kube.create("ClusterRoleBinding", {"metadata": {"name": FIRST_GROUP}, "roleRef": role})
            raise NotYet("it was missing")
        kept = [s for s in binding.get("subjects") or () if s not in wanted and not is_earlier(s)]
        if not kube.replace("ClusterRoleBinding", binding | {"subjects": kept + wanted}):
            raise NotYet("others keep changing it")

    until(f"the ClusterRoleBinding {FIRST_GROUP} to change", 60, attempt)


def _subject(kind: str, name: str) -> Json:
    return {"apiGroup": _RBAC, "kind": kind, "name": name}
