"""The identity of the cloud's controllers. Only control-plane machines have it."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass

from pulumi import Output, Resource
from pulumi_azure_native import authorization, compute, managedidentity

from kubeloft.platforms.azure.group import Group
from kubeloft.platforms.azure.network import Network

_IN_THE_NETWORK = (
    "Microsoft.Network/virtualNetworks/read",
    "Microsoft.Network/virtualNetworks/joinLoadBalancer/action",
    "Microsoft.Network/virtualNetworks/subnets/read",
    "Microsoft.Network/virtualNetworks/subnets/join/action",
)
_IN_THE_GROUP = (
    # The cloud controller manager.
    *_IN_THE_NETWORK,
    "Microsoft.Network/loadBalancers/*",
    "Microsoft.Network/publicIPAddresses/*",
    "Microsoft.Network/networkInterfaces/read",
    "Microsoft.Network/networkSecurityGroups/read",
    "Microsoft.Network/networkSecurityGroups/write",
    "Microsoft.Network/applicationSecurityGroups/*",  # Writing a security group rejoins these.
    "Microsoft.Compute/virtualMachines/read",
    "Microsoft.Compute/virtualMachines/instanceView/read",
    # The CSI driver, which attaches a disk by updating its machine.
    "Microsoft.Compute/disks/*",
    "Microsoft.Compute/snapshots/*",
    "Microsoft.Compute/virtualMachines/write",
    "Microsoft.Network/networkInterfaces/join/action",
    "Microsoft.ManagedIdentity/userAssignedIdentities/assign/action",
    "Microsoft.Resources/subscriptions/resourceGroups/read",
)


@dataclass(frozen=True)
class Identity:
    resource: managedidentity.UserAssignedIdentity
    grants: Sequence[Resource]

    def assignment(self) -> compute.VirtualMachineIdentityArgsDict:
        return {
            "type": compute.ResourceIdentityType.USER_ASSIGNED,
            "user_assigned_identities": [self.resource.id],
        }


def make(group: Group, net: Network) -> Identity:
    made = managedidentity.UserAssignedIdentity(
        f"{group.name}-controllers",
        resource_name_=f"{group.plan.name}-controllers",
        **group.placed(),
        opts=group.opts,
    )
    grants = [_grant(group, made, "group", group.resource.id, _IN_THE_GROUP)]
    if group.spec.subnet:
        whole = net.subnet_id.apply(lambda id: id.rsplit("/", 2)[0])
        grants.append(_grant(group, made, "network", whole, _IN_THE_NETWORK))
    return Identity(made, grants)


def _grant(
    group: Group,
    identity: managedidentity.UserAssignedIdentity,
    purpose: str,
    scope: Output[str],
    actions: Sequence[str],
) -> authorization.RoleAssignment:
    # A role's id and its name are both unique in the whole tenant.
    id = group.resource.id.apply(lambda own: str(uuid.uuid5(uuid.NAMESPACE_URL, own + purpose)))
    role = authorization.RoleDefinition(
        f"{group.name}-controllers-{purpose}-role",
        role_definition_id=id,
        role_name=Output.concat(f"kubeloft {group.plan.name} {purpose} ", id),
        scope=scope,
        assignable_scopes=[scope],
        permissions=[{"actions": list(actions)}],
        opts=group.opts,
    )
    return authorization.RoleAssignment(
        f"{group.name}-controllers-{purpose}-grant",
        principal_id=identity.principal_id,
        principal_type="ServicePrincipal",  # Stated, or Azure looks up a principal too new to find.
        role_definition_id=role.id,
        scope=scope,
        opts=group.opts,
    )
