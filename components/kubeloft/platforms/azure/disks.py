"""Disks that outlive their machines."""

from pulumi import Output
from pulumi_azure_native import compute, resources

from kubeloft import step
from kubeloft.infra import Attachment
from kubeloft.plan import Disk
from kubeloft.platforms.azure.group import Group, physical_name


def make(group: Group, disk: Disk, holder: compute.VirtualMachine) -> Attachment:
    made = _disk(group, disk)
    # The provider attaches disks only as part of a machine, which would have to be deleted,
    # undrained, before its successor could be made. This step moves the disk while both run.
    attached = step.here(
        f"{group.name}-{disk.name}-attachment",
        group.request(machine=holder.id, disk=made.id),
        group.options(delete_before_replace=True),
        create="attach-azure",
        delete="detach-azure",
        triggers=[Output.concat(made.unique_id, " on ", holder.vm_id)],
    )
    return Attachment(attached.id, Output.unsecret(attached.stdout), [attached])


def _disk(group: Group, disk: Disk) -> compute.Disk:
    spec, placed = group.spec, group.placed()
    lasting = {"retain_on_delete": disk.keep or None, "protect": spec.protect or None}
    # A group of its own, because deleting the cluster's deletes all that is in it.
    own = resources.ResourceGroup(
        f"{group.name}-{disk.name}-group",
        resource_group_name=f"{physical_name(group.plan, spec)}.{disk.name}",
        location=spec.region,
        tags=placed["tags"],
        opts=group.options(**lasting),
    )
    placed["resource_group_name"] = own.name
    return compute.Disk(
        f"{group.name}-{disk.name}-disk",
        disk_name=f"{group.plan.name}-{disk.name}",
        creation_data={"create_option": "Empty"},
        disk_size_gb=disk.size_gb,
        # A zone-redundant disk is in no one zone, so it can follow its holder to any.
        sku={"name": "StandardSSD_ZRS" if spec.zonal else "StandardSSD_LRS"},
        encryption={"type": "EncryptionAtRestWithPlatformKey"},
        network_access_policy="DenyAll",
        public_network_access="Disabled",
        **placed,
        opts=group.options(ignore_changes=["creationData", "sku", "zones"], **lasting),
    )
