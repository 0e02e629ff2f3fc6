"""Disks that outlive the machine that holds them."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from pulumi import (
    Output,
    Resource,
    ResourceHook,
    ResourceHookArgs,
    ResourceHookBinding,
    ResourceHookOptions,
    ResourceOptions,
)
from pulumi_gcp import compute

from kubeloft import step
from kubeloft.errors import KubeloftError
from kubeloft.infra import Attachment
from kubeloft.plan import Disk
from kubeloft.platforms.gcp import machines
from kubeloft.platforms.gcp.site import Site

_SMALLEST_GB = 10


def attach(site: Site, disk: Disk, vm: compute.Instance) -> Attachment:
    spec, name, zone = site.spec, site.physical(disk.name), disk.holder.zone
    size, kind = max(disk.size_gb, _SMALLEST_GB), machines.disk_type(disk.holder)
    guard = _guard(site, disk, {"zone": zone, "size": size, "type": kind})
    own = ResourceOptions(
        depends_on=[guard],
        retain_on_delete=disk.keep,
        ignore_changes=["zone", "type"],
        import_=f"projects/{spec.project}/zones/{zone}/disks/{name}" if spec.reuse_disk else None,
    )
    volume = compute.Disk(
        site.logical(disk.name),
        name=name,
        project=spec.project,
        zone=zone,
        size=size,
        type=kind,
        labels=site.labels,
        opts=ResourceOptions.merge(site.guarded, own),
    )
    attached = compute.AttachedDisk(
        site.logical(f"{disk.name}-attachment"),
        project=spec.project,
        zone=zone,
        disk=volume.self_link,
        instance=vm.self_link,
        device_name=disk.name,
        # The old VM lasts until the run ends, and a disk can be written by only one.
        opts=site.options(ResourceOptions(delete_before_replace=True)),
    )
    return Attachment(
        id=Output.concat(volume.disk_id, "@", vm.instance_id),
        path=f"/dev/disk/by-id/google-{disk.name}",
        after=[attached],
    )


def refuse_loss(args: ResourceHookArgs) -> None:
    """The provider would meet each of these changes by making a new, empty disk."""
    old, new = (json.loads((each or {})["stdin"]) for each in (args.old_inputs, args.new_inputs))
    if problems := list(_losses(old, new)):
        raise KubeloftError(*problems)


def _guard(site: Site, disk: Disk, shape: Mapping[str, Any]) -> Resource:
    name = site.logical(f"{disk.name}-shape")
    hook = ResourceHook(name, refuse_loss, ResourceHookOptions(on_dry_run=True))
    hooks = ResourceHookBinding(before_update=[hook])
    return step.marker(
        name, {**shape, "holder": disk.holder.id}, site.options(ResourceOptions(hooks=hooks))
    )


def _losses(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    holder = f"registry.node: {new['holder']}"
    if new["zone"] != old["zone"]:
        yield (
            f"{holder} would be in {new['zone']}, and the registry's disk cannot leave "
            f"{old['zone']}; set that node's `zone` to it, or name a node that is there"
        )
    if new["type"] != old["type"]:
        yield (
            f"{holder} would take {new['type']} disks, and the registry's is {old['type']}; "
            "keep that node's machine series, or name another node"
        )
    if new["size"] < old["size"]:
        yield f"registry.sizeGb: {new['size']} would shrink the disk; keep it {old['size']} or more"
