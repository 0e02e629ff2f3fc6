"""What the resources of every step are made from."""

from dataclasses import dataclass

from pulumi import Input, Output, Resource, ResourceOptions

from kubeloft import step
from kubeloft.infra import Infrastructure
from kubeloft.lifecycle.preflight.resources import Prerequisites
from kubeloft.needs import api_url
from kubeloft.ops.requests import ApiAccess
from kubeloft.plan import Node, Plan


@dataclass(frozen=True)
class ClusterContext:
    name: str  # The component's, which begins each resource's.
    plan: Plan
    infra: Infrastructure
    prerequisites: Prerequisites

    def after(self, *resources: Resource) -> ResourceOptions:
        return step.after(self.prerequisites.opts, *resources)

    def addresses(self, node: Node) -> list[Input[str]]:
        """Those that Kubernetes and etcd use."""
        return list(self.plan.tunnel_addresses(node) or self.infra.machines[node.id].addresses)

    @property
    def api(self) -> ApiAccess:
        """What a local step needs to reach the API."""
        every = [self.infra.api_address, *self.infra.api_servers.values()]
        url, *spares = (step.resolved(Output.from_input(each).apply(api_url)) for each in every)
        access = ApiAccess(url=url, ca=step.resolved(self.prerequisites.ca))
        if self.plan.spec.certificates.stage:
            access["trust"] = step.resolved(self.prerequisites.pki.apply(lambda pki: pki.bundle))
        return {**access, "spares": spares} if spares else access
