"""The control plane and etcd: founded all at once, and afterwards changed one node at a time."""

from collections.abc import Sequence

from pulumi import Output, Resource

from kubeloft import step
from kubeloft.bootstrap.footing import Footing
from kubeloft.bootstrap.node import NodeSteps, access
from kubeloft.infra import Infrastructure
from kubeloft.plan import Plan
from kubeloft.render.text import run_command, shell_values


class Servers:
    def __init__(
        self,
        name: str,
        plan: Plan,
        servers: Sequence[NodeSteps],
        infra: Infrastructure,
        footing: Footing,
        restored: Sequence[Resource],
    ) -> None:
        opts = footing.opts
        probed = [
            {
                "instance": each.machine.instance,
                "name": each.machine.name,
                "address": each.addresses[0],
                "etcd": each.node.runs_etcd,
                "login": each.machine.login.connection(),
            }
            for each in servers
        ]
        reachable = step.after(opts, *infra.after, *(r for s in servers for r in s.machine.after))
        chosen = step.here(
            f"{name}-founders", {"servers": probed}, reachable, create="founders", once=True
        )
        self.founders = Output.json_loads(chosen.stdout)
        # No founder starts before all can: a minority would only wait for the rest, and crash.
        prepared = [each.prepare for each in servers]
        self.found = [each.found(self.founders, *prepared, *restored) for each in servers]
        converged: list[Resource] = []
        for each in servers:
            # On all earlier ones, since only direct edges order deletes.
            each.member(self.founders, *self.found, *converged)
            each.join()
            converged.append(each.converge(*converged))
        first = next(each for each in servers if each.node.role == "control-plane")
        published = step.there(
            f"{name}-publish",
            first.machine.login,
            run_command("publish"),
            Output.all(
                DIGEST=first.control_digest, STAGING=first.staging, ERA=plan.spec.etcd.era
            ).apply(shell_values),
            step.after(opts, *converged),
            triggers=None,
        )
        request = {"cluster": access(footing, infra), "seconds": plan.spec.rollout.ready_seconds}
        self.answering = step.here(
            f"{name}-api", request, step.after(opts, *self.found), create="api", once=True
        )
        # Once this is done, every API server is at the wanted version.
        self.serving: Resource = published
