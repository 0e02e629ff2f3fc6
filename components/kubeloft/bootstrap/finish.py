"""What follows once every node is Ready."""

from collections.abc import Sequence

from pulumi import Resource

from kubeloft import step
from kubeloft.bootstrap.footing import Footing, guard
from kubeloft.bootstrap.node import access
from kubeloft.infra import Infrastructure
from kubeloft.plan import Plan, changes


def finish(
    name: str, plan: Plan, infra: Infrastructure, footing: Footing, ready: Sequence[Resource]
) -> Resource:
    """Return the graph's last resource, which records what has been applied whole."""
    spec, opts, cluster = plan.spec, step.after(footing.opts, *ready), access(footing, infra)
    last = list(ready)
    if (key := spec.api_server.encryption_key) > 1:
        request = {"cluster": cluster, "key": key, "era": spec.etcd.era}
        last.append(step.here(f"{name}-encrypt", request, opts, create="encrypt"))
    if spec.cni.kind != "none":
        waiting = {"cluster": cluster, "seconds": spec.rollout.ready_seconds}
        last.append(step.here(f"{name}-dns", waiting, opts, create="dns", once=True))
    return guard(
        f"{name}-settled", changes.settled(plan), changes.missteps, step.after(opts, *last)
    )
