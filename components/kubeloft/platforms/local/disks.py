"""A lab disk is a folder on the host that outlives the machines it is bound into."""

from collections.abc import Mapping

from pulumi import Output, ResourceOptions

from kubeloft import step
from kubeloft.infra import Attachment, Machine
from kubeloft.plan import Plan
from kubeloft.platforms.local.network import Network


def build(
    name: str, plan: Plan, network: Network, machines: Mapping[str, Machine], opts: ResourceOptions
) -> dict[str, Attachment]:
    opts, attachments = step.after(opts, network.resource), {}
    for disk in plan.disks:
        kept = ResourceOptions.merge(opts, ResourceOptions(retain_on_delete=disk.keep))
        request = {"name": disk.name}
        made = network.call(f"{name}-{disk.name}-disk", "disk", "remove-disk", request, kept)
        attached = network.call(
            f"{name}-{disk.name}-attachment",
            "attach",
            "detach",
            {"disk": disk.name, "machine": disk.holder.name},
            ResourceOptions.merge(
                opts, ResourceOptions(depends_on=made, delete_before_replace=True)
            ),
            triggers=[machines[disk.holder.id].instance],
        )
        path = Output.json_loads(attached.stdout)["path"]
        attachments[disk.name] = Attachment(attached.id, path, [attached])
    return attachments
