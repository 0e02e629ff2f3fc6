"""One Vagrant machine for each node."""

import pulumi
from pulumi import Output, ResourceOptions

from kubeloft import step
from kubeloft.infra import Machine
from kubeloft.plan import Node, Plan
from kubeloft.platforms.cloud import Access
from kubeloft.render.vagrantfile import vagrantfile
from kubeloft.spec.platforms.vagrant import Vagrant


def machine(
    name: str, plan: Plan, node: Node, address: Output[str], access: Access, opts: ResourceOptions
) -> Machine:
    spec = plan.spec.platform
    assert isinstance(spec, Vagrant)
    request = {
        "folder": f"{pulumi.get_stack()}/{node.name}",
        "provider": spec.provider,
        "vagrantfile": address.apply(lambda known: vagrantfile(plan, node, known)),
        "script": access.startup_script(node.name),
    }
    made = step.here(
        f"{name}-{node.slug}-vm",
        request,
        opts,
        create="vagrant-up",
        delete="vagrant-destroy",
        once=True,
    )
    instance = Output.unsecret(made.stdout)
    # The first interface is the provider's NAT, which has the same address on every machine.
    login, reached = access.reach(node.name, instance, address, bastion=None, after=())
    return Machine(instance, node.name, [address], login, after=[reached])
