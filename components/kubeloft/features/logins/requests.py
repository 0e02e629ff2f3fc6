"""The request of the steps `grant` and `revoke`."""

from kubeloft.ops.requests import OnCluster

FIRST_GROUP = "kubeadm:cluster-admins"  # kubeadm binds it, by a binding of the same name.


class Admins(OnCluster):
    admin: int
    era: str  # A restore brings back the binding of its time.


def group(admin: int) -> str:
    return FIRST_GROUP if admin == 1 else f"kubeloft:admins:{admin}"
