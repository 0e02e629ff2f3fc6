"""A lab: its bridge, its gateway, and the bundle that the gateway serves."""

from collections.abc import Mapping
from dataclasses import astuple
from typing import Any

from pulumi import ResourceOptions
from pulumi_command.local import Command

from kubeloft import step
from kubeloft.model import host_port
from kubeloft.plan import Plan
from kubeloft.platforms.common.keys import Keys
from kubeloft.platforms.local import firewall
from kubeloft.platforms.local.spec import Local
from kubeloft.platforms.local.steps import Lab, LabBundle


class Network:
    def __init__(self, name: str, plan: Plan, opts: ResourceOptions) -> None:
        spec, artifacts = plan.spec.platform, plan.artifacts
        assert isinstance(spec, Local)
        self.keys = Keys(name, spec.ssh_key, opts, spec.ssh_seed)
        # Stacks of one name in two projects must not share a lab.
        self.lab = self.keys.name("lab").apply(lambda own: f"{plan.name}-{own}")
        self.gateway = str(plan.facts.nodes[0].network_address + 1)
        self.artifact_server = f"http://{host_port(self.gateway, 8080)}"
        request: dict[str, Any] = {
            "name": plan.name,
            "ranges": [str(each) for each in plan.facts.nodes],
            "internet": spec.internet,
            "rules": [firewall.translate(rule) for rule in plan.firewall],
        }
        if balancer := plan.spec.addons.load_balancer:
            request["reserved"] = [str(each) for each in balancer.ranges(plan.facts)]
        self.resource = self.call(f"{name}-network", "network", "remove-network", request, opts)
        wanted = LabBundle(
            downloads=[astuple(each) for each in artifacts.downloads],
            images=list(artifacts.images),
            arches=list(artifacts.arches),
        )
        self.bundle = step.local(f"{name}-bundle", wanted, opts, create="lab-bundle")

    def call(
        self,
        name: str,
        verb: str,
        undo: str,
        request: Mapping[str, Any],
        opts: ResourceOptions,
        **options: Any,
    ) -> Command:
        request = {**Lab(lab=step.resolved(self.lab), verb=verb, undo=undo), **request}
        return step.local(name, request, opts, create="lab", delete="lab-undo", **options)
