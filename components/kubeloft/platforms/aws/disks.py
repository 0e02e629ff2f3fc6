"""EBS volumes that outlive the instances that hold them."""

import pulumi
import pulumi_aws as aws
from pulumi import Output, ResourceOptions

from kubeloft.infra import Attachment, Machine
from kubeloft.plan import Disk
from kubeloft.platforms.aws.site import Site

_LINK = "/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_"


def attach(site: Site, disk: Disk, holder: Machine) -> Attachment:
    assert disk.holder.zone
    volume = aws.ebs.Volume(
        site.named(disk.name),
        availability_zone=disk.holder.zone,
        size=disk.size_gb,
        type="gp3",
        encrypted=True,
        tags=site.tags(disk.name),
        opts=site.with_options(
            ResourceOptions(
                ignore_changes=["availabilityZone"],  # Another zone would be a new, empty volume.
                retain_on_delete=disk.keep,
                protect=site.spec.protect or None,
            )
        ),
    )
    stored = Output.all(volume.id, volume.availability_zone)
    attachment = aws.ec2.VolumeAttachment(
        site.named(disk.name),
        device_name="/dev/sdf",
        volume_id=stored.apply(lambda known: _attachable(disk, *known)),
        instance_id=holder.instance,
        # EBS keeps a mounted volume attached. Stopping the holder would free it too, but the
        # holder may be an etcd member, or a node that stays.
        force_detach=True,
        opts=site.with_options(ResourceOptions(delete_before_replace=True)),
    )
    path = volume.id.apply(lambda id: _LINK + id.replace("-", ""))
    return Attachment(id=attachment.id, path=path, after=[attachment], noise=True)


def _attachable(disk: Disk, id: str, zone: str) -> str:
    """At preview the volume's zone is the stored one, so this stops a run before any change."""
    if zone != disk.holder.zone:
        raise pulumi.RunError(
            f"{disk.name}.node: {disk.holder.id} is in {disk.holder.zone}, and its volume cannot "
            f"leave {zone}; name a node in {zone}, or give this one `zone: {zone}`"
        )
    return id
