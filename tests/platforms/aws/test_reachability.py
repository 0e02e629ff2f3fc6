"""The recorded security groups, read as EC2 reads them.

A new connection needs an outbound rule in some group of its source and an inbound rule in some
group of its target; nothing else is open, and replies always pass. A rule that names a group
matches its members' private addresses only, so not what comes back in through a NAT gateway.
"""

from dataclasses import dataclass
from ipaddress import IPv4Address, ip_address, ip_network

import pytest

from kubeloft.plan import Node
from tests.platforms.aws import harness
from tests.support import reachability
from tests.support.reachability import API, BALANCER, BASTION, INTERNET

NUMBERS = {"ipip": "4", "gre": "47", "esp": "50"}
ELSEWHERE = ip_address("198.19.200.1")
PRIVATE = ip_address("10.0.250.250")  # Of the balancer, in the VPC.


@dataclass(frozen=True)
class End:
    address: IPv4Address
    groups: tuple | None = None  # None: outside the VPC.


class Vpc:
    def __init__(self, graph):
        self.graph = graph
        self.by_id = {each.id: each for each in graph.resources}
        self.inbound = [each.inputs for each in graph.of_type("SecurityGroupIngressRule")]
        self.outbound = [each.inputs for each in graph.of_type("SecurityGroupEgressRule")]
        self.balancer = graph.of_type("LoadBalancer")[0].inputs
        self.relay = End(PRIVATE, tuple(self.balancer["securityGroups"]))

    def passes(self, probe):
        traffic = (probe.protocol, probe.port)
        if probe.source == BALANCER:
            return self.is_served(probe.target, *traffic)
        source = self.end(probe.source)
        if probe.target == INTERNET:
            return self.nat(probe.source) and self.connects(source, End(ELSEWHERE), *traffic)
        if probe.target != API:
            return self.connects(source, self.end(probe.target), *traffic)
        if isinstance(probe.source, Node) and not self.balancer["internal"]:
            nat = self.nat(probe.source)
            if not (nat and self.connects(source, End(ELSEWHERE), *traffic)):
                return False
            source = End(nat)
        listeners = [each.inputs for each in self.graph.of_type("Listener")]
        return (
            traffic in [(each["protocol"].lower(), each["port"]) for each in listeners]
            and self.connects(source, self.relay, *traffic)
            and all(self.is_served(node, *traffic) for node in self.graph.plan.control_plane)
        )

    def is_served(self, node, protocol, port):
        instance = self.instance(node)
        members = [each.inputs for each in self.graph.of_type("TargetGroupAttachment")]
        zones = {self.zone(each) for each in self.balancer["subnets"]}
        return (
            (instance.id, port) in [(each["targetId"], each["port"]) for each in members]
            and self.zone(instance.inputs["subnetId"]) in zones
            and self.graph.of_type("TargetGroup")[0].inputs["preserveClientIp"] == "false"
            and self.connects(self.relay, self.end(node), protocol, port)
        )

    def connects(self, source, target, *traffic):
        return allows(self.outbound, source, target, *traffic) and allows(
            self.inbound, target, source, *traffic
        )

    def zone(self, subnet):
        return self.by_id[subnet].inputs["availabilityZone"]

    def nat(self, node):
        """The address that a node leaves from, if its routes lead to the internet."""
        gateway = self.next_hop(self.instance(node).inputs["subnetId"], "natGatewayId")
        if gateway and self.next_hop(gateway.inputs["subnetId"], "gatewayId"):
            return ip_address(self.by_id[gateway.inputs["allocationId"]].outputs["publicIp"])
        return None

    def next_hop(self, subnet, key):
        links = [each.inputs for each in self.graph.of_type("RouteTableAssociation")]
        tables = [each["routeTableId"] for each in links if each["subnetId"] == subnet]
        for route in (each.inputs for each in self.graph.of_type("Route")):
            if route["routeTableId"] in tables and route["destinationCidrBlock"] == "0.0.0.0/0":
                return self.by_id.get(route.get(key))
        return None

    def instance(self, who):
        if who == BASTION:
            return self.graph.named("demo-bastion", "Instance")
        return self.by_id[self.graph.infrastructure.machines[who.id].instance]

    def end(self, who):
        if isinstance(who, IPv4Address):
            return End(who)
        found = self.instance(who).outputs
        return End(ip_address(found["privateIp"]), tuple(found["vpcSecurityGroupIds"]))


def allows(rules, own, peer, protocol, port):
    return own.groups is None or any(
        rule["securityGroupId"] in own.groups
        and rule["ipProtocol"] in ("-1", NUMBERS.get(protocol, protocol))
        and (rule["ipProtocol"] not in ("tcp", "udp") or rule["fromPort"] <= port <= rule["toPort"])
        and (
            peer.address in ip_network(rule["cidrIpv4"])
            if "cidrIpv4" in rule
            else rule["referencedSecurityGroupId"] in (peer.groups or ())
        )
        for rule in rules
    )


def passes(graph, probe):
    if getattr(graph, "vpc", None) is None:
        graph.vpc = Vpc(graph)
    return bool(graph.vpc.passes(probe))


@pytest.mark.parametrize(
    "config",
    [
        *reachability.cases(harness.CONFIG),
        reachability.full(harness.CONFIG | {"nat": "single"}),
    ],
)
def test_what_is_planned_passes_and_nothing_else(config):
    graph = harness.record(config)

    assert reachability.failures(graph, passes) == []


@pytest.mark.parametrize(
    ("platform", "idle"),
    [
        # The bastion's own security updates are no flow of the plan.
        ({}, ["demo-bastion-to-0.0.0.0-0-tcp-443", "demo-bastion-to-0.0.0.0-0-tcp-80"]),
        ({"api": "internal", "bastion": False}, []),
    ],
)
def test_every_rule_and_route_is_needed(platform, idle):
    graph = harness.record(reachability.full(harness.CONFIG | platform))
    kinds = ("SecurityGroupIngressRule", "SecurityGroupEgressRule", "Route", "Listener")
    kinds += ("RouteTableAssociation", "TargetGroupAttachment")
    rules = [each for kind in kinds for each in graph.of_type(kind)]

    assert reachability.idle_rules(graph, passes, rules) == idle


def test_a_rule_that_is_too_wide_is_noticed():
    graph = harness.record(harness.config())
    graph.named("demo-api-from-203.0.113.0-24-tcp-6443").inputs["cidrIpv4"] = "0.0.0.0/0"

    assert "open: 192.0.2.200 -> api tcp/6443" in reachability.failures(graph, passes)
