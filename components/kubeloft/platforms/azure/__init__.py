"""Azure, through pulumi-azure-native."""

from pulumi import ResourceOptions

from kubeloft.infra import Infrastructure
from kubeloft.plan import Plan
from kubeloft.platforms.azure import (
    balancer,
    disks,
    firewall,
    group,
    identity,
    integration,
    network,
)
from kubeloft.platforms.azure.machines import Machines
from kubeloft.platforms.cloud import Access, warn_of_local_state


def build(name: str, plan: Plan, opts: ResourceOptions) -> Infrastructure:
    home = group.make(name, plan, opts)
    warn_of_local_state(plan)
    wall = firewall.make(home)
    net = network.make(home, wall.group)
    rules = firewall.rules(home, wall, net.egress)
    api = balancer.make(home, net)
    ready = [*net.resources, *rules]

    controller = identity.make(home, net) if home.spec.integration else None
    if controller:
        # Machines wait for the sweep, so at `destroy` it runs after them and before the network.
        ready += [integration.sweep(home, ready), *controller.grants]

    machines = Machines(home, Access(name, plan, opts), net, wall, ready)
    bastion = machines.bastion() if home.spec.bastion else None
    nodes = {node.id: machines.node(node, bastion, api, controller) for node in plan.nodes}
    return Infrastructure(
        machines={id: each.machine for id, each in nodes.items()},
        api_address=api.address,
        after=[*ready, api.resource],
        disks={disk.name: disks.make(home, disk, nodes[disk.holder.id].vm) for disk in plan.disks},
        objects=integration.objects(home, net, wall, controller) if controller else (),
    )
