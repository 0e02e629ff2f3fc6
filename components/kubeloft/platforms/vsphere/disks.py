"""Virtual disks that outlive the machines that hold them."""

import pulumi_vsphere as vsphere
from pulumi import Output

from kubeloft import step
from kubeloft.infra import Attachment, Machine
from kubeloft.plan import Disk
from kubeloft.platforms.vsphere.site import Site


def attach(site: Site, disk: Disk, holder: Machine) -> Attachment:
    spec, path = site.spec, f"kubeloft/{site.plan.name}-{disk.name}.vmdk"
    made = vsphere.VirtualDisk(
        f"{site.name}-{disk.name}-disk",
        datacenter=spec.datacenter,
        datastore=spec.datastore,
        vmdk_path=path,
        create_directories=True,
        size=disk.size_gb,
        type="thin",
        # The provider cannot grow a disk that is in use; the step below does.
        opts=site.options(ignore_changes=["size"], retain_on_delete=disk.keep),
    )
    request = {
        "login": site.login,
        "machine": holder.instance,
        "file": made.vmdk_path.apply(lambda known: f"[{spec.datastore}] {known}"),
        "sizeGb": disk.size_gb,
    }
    # The provider attaches disks only as part of a machine, which would have to be deleted,
    # undrained, before its successor could start. This step moves the disk while both run.
    attached = step.here(
        f"{site.name}-{disk.name}-attachment",
        request,
        site.options(delete_before_replace=True),
        create="attach-vsphere",
        delete="detach-vsphere",
        triggers=[holder.instance],
    )
    id = Output.concat(path, "@", holder.instance)
    return Attachment(id, Output.unsecret(attached.stdout), [attached])
