"""The steps `grant` and `revoke`, which exist once `certificates.admin` has been raised."""

from pulumi import Resource

from kubeloft import step
from kubeloft.features.logins.requests import Admins
from kubeloft.lifecycle.context import ClusterContext


def bind(cluster: ClusterContext, verb: str, *after: Resource) -> list[Resource]:
    spec = cluster.plan.spec
    if spec.certificates.admin == 1:
        return []
    request = Admins(cluster=cluster.api, admin=spec.certificates.admin, era=spec.etcd.restore_id)
    return [step.local(f"{cluster.name}-{verb}", request, cluster.after(*after), create=verb)]
