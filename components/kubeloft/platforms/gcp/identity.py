"""Who may call GCP: the operator and, with integration, the control plane. No other VM may."""

import hashlib
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pulumi
from pulumi import Input, Output, Resource
from pulumi_gcp import projects, serviceaccount

from kubeloft.errors import KubeloftError
from kubeloft.platforms.gcp.site import Site

_ROLES = ("compute.viewer", "compute.loadBalancerAdmin", "compute.storageAdmin")
# The predefined roles that hold these also give control of every VM, or of every security policy.
_PERMISSIONS = (
    "compute.firewalls.create",
    "compute.firewalls.delete",
    "compute.firewalls.update",
    "compute.instances.attachDisk",
    "compute.instances.detachDisk",
    "compute.networks.updatePolicy",
)
_LOGIN_VARIABLES = (
    "GOOGLE_APPLICATION_CREDENTIALS",
    "GOOGLE_CREDENTIALS",
    "GOOGLE_CLOUD_KEYFILE_JSON",
    "GCLOUD_KEYFILE_JSON",
    "GOOGLE_OAUTH_ACCESS_TOKEN",
    # Signs of a sandbox that may have a metadata service, yet hides the machine's maker.
    "GCE_METADATA_HOST",
    "K_SERVICE",
    "CLOUD_RUN_JOB",
    "BUILDER_OUTPUT",
    "KUBERNETES_SERVICE_HOST",
)
_MAKER = Path("/sys/class/dmi/id/product_name")


@dataclass(frozen=True)
class Account:
    email: Output[str]
    grants: Sequence[Resource]


def require_credentials(site: Site) -> None:
    """Refuse only when none of the provider's ways to log in can work."""
    if not (_has_provider(site) or _has_login() or _may_be_on_gcp()):
        raise KubeloftError(
            f"platform.project: {site.spec.project!r}: found no Google credentials; run `gcloud "
            "auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS"
        )


def controller(site: Site) -> Account:
    """The account of the cloud controller manager and the CSI controller."""
    cluster, project = site.plan.name, site.spec.project
    digest = hashlib.sha256(cluster.encode()).hexdigest()[:6]
    account = serviceaccount.Account(
        site.logical("control"),
        account_id=f"{cluster[:15]}-{digest}-control",  # At most 30 characters.
        project=project,
        display_name=f"Control plane of {cluster}",
        opts=site.opts,
    )
    extra = projects.IAMCustomRole(
        site.logical("control"),
        # A deleted role's id stays taken for weeks, so each account brings a new one.
        role_id=Output.concat("kubeloft_", account.unique_id),
        project=project,
        title=f"Control plane of {cluster}",
        permissions=_PERMISSIONS,
        opts=site.opts,
    )
    roles: dict[str, Input[str]] = {each: f"roles/{each}" for each in _ROLES}
    grants = [
        projects.IAMMember(
            site.logical(f"control-{part}"),
            project=project,
            role=role,
            member=account.member,
            opts=site.opts,
        )
        for part, role in (roles | {"extra": extra.name}).items()
    ]
    # Attaching a disk to a VM takes the right to act as that VM's account.
    itself = serviceaccount.IAMMember(
        site.logical("control-itself"),
        service_account_id=account.name,
        role="roles/iam.serviceAccountUser",
        member=account.member,
        opts=site.opts,
    )
    return Account(account.email, [*grants, itself])


def _has_provider(site: Site) -> bool:
    opts = site.opts
    inherited = opts.parent and opts.parent.get_provider("gcp:compute/instance:Instance")
    return bool(opts.provider or opts.providers or inherited)


def _has_login() -> bool:
    config = pulumi.Config("gcp")
    folder = os.environ.get("CLOUDSDK_CONFIG")
    folders = [Path.home() / ".config/gcloud", *([Path(folder)] if folder else [])]
    return (
        any(config.get(key) for key in ("credentials", "accessToken", "externalCredentials"))
        or any(os.environ.get(each) for each in _LOGIN_VARIABLES)
        or any((each / "application_default_credentials.json").exists() for each in folders)
    )


def _may_be_on_gcp() -> bool:
    try:
        return "Google" in _MAKER.read_text()
    except OSError:
        return sys.platform not in ("linux", "darwin")
