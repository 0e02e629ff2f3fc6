"""Cinder volumes that outlive the servers that hold them."""

from pulumi import Output
from pulumi_openstack import blockstorage, compute

from kubeloft.infra import Attachment, Machine
from kubeloft.plan import Disk
from kubeloft.platforms.openstack.site import Site


def attach(site: Site, disk: Disk, holder: Machine) -> Attachment:
    spec = site.spec
    volume = blockstorage.Volume(
        size=disk.size_gb,
        volume_type=spec.volume_type,
        availability_zone=spec.volume_zone,
        enable_online_resize=True,
        metadata={**spec.tags, "kubeloft-cluster": site.plan.name},
        **site.named(
            disk.name,
            # Another zone would be a new, empty volume. Nova adds metadata when it attaches one.
            ignore_changes=["availabilityZone", "metadata"],
            retain_on_delete=disk.keep,
            protect=site.protect,
        ),
    )
    attachment = compute.VolumeAttach(
        instance_id=holder.instance,
        volume_id=volume.id,
        **site.unnamed(disk.name, delete_before_replace=True),
    )
    path = volume.id.apply(lambda id: _link(spec.disk_bus, id))
    return Attachment(Output.concat(volume.id, "@", holder.instance), path, [attachment])


def _link(bus: str, id: str) -> str:
    # A virtio disk's serial number has 20 characters.
    name = f"virtio-{id[:20]}" if bus == "virtio" else f"scsi-0QEMU_QEMU_HARDDISK_{id}"
    return f"/dev/disk/by-id/{name}"
