"""Workers: they join side by side, and take their turns at anything else through a Lease."""

from collections.abc import Sequence

from pulumi import Resource

from kubeloft.bootstrap.node import NodeSteps
from kubeloft.bootstrap.servers import Servers
from kubeloft.plan import Plan


def join_all(
    plan: Plan, workers: Sequence[NodeSteps], servers: Servers, after: Sequence[Resource]
) -> list[Resource]:
    """Return their `ready` steps, which wait for `after`."""
    ready: list[Resource] = []
    paced: list[Resource] = []
    at_once = plan.spec.rollout.max_unavailable
    for each in workers:
        # A wiped host is away from its `leave` to its `ready`, and no Lease spans two steps.
        earlier = paced[-at_once:][:1] if each.node.paced and len(paced) >= at_once else []
        each.member(servers.founders, *servers.found, servers.answering, *earlier)
        each.join(servers.serving, servers.answering)
        ready.append(each.ready(*after))
        if each.node.paced:
            paced.append(ready[-1])
    return ready
