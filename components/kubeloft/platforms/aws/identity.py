"""The control plane's IAM role, for cloud integration. No other machine has one."""

import json
from collections.abc import Sequence
from typing import Any

import pulumi_aws as aws
from pulumi import Output

from kubeloft.platforms.aws.site import Site, cluster_tag

_ELB = "elasticloadbalancing"
_READS = (
    "DescribeAvailabilityZones DescribeInstances DescribeInstanceTopology DescribeInstanceTypes "
    "DescribeRegions DescribeRouteTables DescribeSecurityGroups DescribeSubnets DescribeVolumes "
    "DescribeVolumesModifications DescribeVolumeStatus DescribeVpcs"
)
# The first Service balancer of an account is made with these, on the caller's behalf.
_ELB_READS = "DescribeAccountAttributes DescribeInternetGateways"
_CHANGES = (
    "AttachVolume AuthorizeSecurityGroupIngress CreateTags DeleteSecurityGroup DeleteVolume "
    "DetachVolume ModifyVolume RevokeSecurityGroupIngress"
)
_ELB_CHANGES = (
    "AddTags ApplySecurityGroupsToLoadBalancer AttachLoadBalancerToSubnets ConfigureHealthCheck "
    "CreateListener CreateLoadBalancerListeners CreateLoadBalancerPolicy DeleteListener "
    "DeleteLoadBalancer DeleteLoadBalancerListeners DeleteTargetGroup "
    "DeregisterInstancesFromLoadBalancer DeregisterTargets DetachLoadBalancerFromSubnets "
    "ModifyListener ModifyLoadBalancerAttributes ModifyTargetGroup ModifyTargetGroupAttributes "
    "RegisterInstancesWithLoadBalancer RegisterTargets SetLoadBalancerPoliciesForBackendServer "
    "SetLoadBalancerPoliciesOfListener SetSecurityGroups"
)


def control_plane_profile(site: Site, cluster_id: Output[str]) -> aws.iam.InstanceProfile:
    name, tags = site.named("control-plane"), site.tags("control-plane")
    prefix = f"kubeloft-{site.plan.name}"[:37] + "-"  # The provider adds 26, and IAM takes 64.
    trust = {"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}}
    role = aws.iam.Role(
        name,
        name_prefix=prefix,
        assume_role_policy=_document([trust | {"Action": "sts:AssumeRole"}]),
        tags=tags,
        opts=site.opts,
    )
    rights = aws.iam.RolePolicy(
        name, name="integration", role=role.name, policy=cluster_id.apply(policy), opts=site.opts
    )
    return aws.iam.InstanceProfile(
        name, name_prefix=prefix, role=role.name, tags=tags, opts=site.after(rights)
    )


def policy(cluster_id: str) -> str:
    """Read anything; make only what carries the cluster's tag, and change only what does."""
    tag = cluster_tag(cluster_id)
    tagged = {"Null": {f"aws:ResourceTag/{tag}": "false"}}
    tagging = {"Null": {f"aws:RequestTag/{tag}": "false"}}
    made, elb_made = "CreateSecurityGroup CreateVolume", "CreateLoadBalancer CreateTargetGroup"

    def at_creation(service: str, actions: str) -> dict[str, Any]:
        return tagging | {"StringEquals": {f"{service}:CreateAction": actions.split()}}

    linked = {"StringEquals": {"iam:AWSServiceName": f"{_ELB}.amazonaws.com"}}
    return _document(
        [
            _allow({"ec2": f"{_READS} {_ELB_READS}", _ELB: "Describe*"}),
            _allow({"ec2": made, _ELB: elb_made}, tagging),
            # A new group is checked against its VPC too, where no request tag applies.
            _allow({"ec2": "CreateSecurityGroup"}, resource="arn:aws:ec2:*:*:vpc/*"),
            _allow({"ec2": "CreateTags"}, at_creation("ec2", made)),
            _allow({_ELB: "AddTags"}, at_creation(_ELB, f"{elb_made} CreateListener")),
            _allow({"ec2": _CHANGES, _ELB: _ELB_CHANGES}, tagged),
            _allow({"iam": "CreateServiceLinkedRole"}, linked),
        ]
    )


def _allow(
    actions: dict[str, str], condition: dict[str, Any] | None = None, resource: str = "*"
) -> dict[str, Any]:
    names = [f"{service}:{each}" for service, words in actions.items() for each in words.split()]
    statement = {"Effect": "Allow", "Action": names, "Resource": resource}
    return statement | ({"Condition": condition} if condition else {})


def _document(statements: Sequence[dict[str, Any]]) -> str:
    return json.dumps({"Version": "2012-10-17", "Statement": statements}, separators=(",", ":"))
