"""Reads the recorded rules as Azure does: by priority, with its default rules beneath them."""

from functools import cache
from ipaddress import ip_address, ip_network
from itertools import combinations

import pytest

from kubeloft.errors import KubeloftError
from kubeloft.plan import Node
from tests.platforms.azure import harness
from tests.support import reachability
from tests.support.reachability import API, BALANCER, BASTION, INTERNET, Probe

HOST = ip_address("168.63.129.16")
ANY = {"protocol": "*", "destinationPortRange": "*", "destinationAddressPrefix": "*"}
DEFAULTS = [
    ANY | {"priority": 65000, "access": "Allow", "sourceAddressPrefix": "VirtualNetwork"},
    ANY | {"priority": 65001, "access": "Allow", "sourceAddressPrefix": "AzureLoadBalancer"},
    ANY | {"priority": 65500, "access": "Deny", "sourceAddressPrefix": "*"},
]
# The tag also covers whatever is peered or linked, so every private address is taken to be.
LINKED = [*map(ip_network, ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")), ip_network(HOST)]


class Cloud:
    def __init__(self, graph):
        self.graph = graph
        self.by_id = {each.id: each for each in graph.resources}
        self.interfaces = {e.outputs["name"]: e for e in graph.of_type("NetworkInterface")}
        self.rules = [each.inputs for each in graph.of_type("SecurityRule")]

    def passes(self, probe):
        if probe.protocol not in ("tcp", "udp", "icmp", "esp"):
            return False
        if probe.target == INTERNET:
            return bool(self.exits(self.interface(probe.source)))
        if probe.target == API:
            return self.balanced(probe)
        if probe.source == BALANCER:
            return self.healthy(self.interface(probe.target))
        target = self.interface(probe.target)
        if probe.target == BASTION and "publicIPAddress" not in own(target):
            return False
        return self.admits(target, *self.origin(probe.source), probe.protocol, probe.port)

    def interface(self, end):
        return self.interfaces["demo-bastion" if end == BASTION else end.name]

    def origin(self, end):
        if not (isinstance(end, Node) or end == BASTION):
            return end, set()
        interface = self.interface(end)
        return ip_address(interface.outputs["ipConfigurations"][0]["privateIPAddress"]), ids(
            own(interface)["applicationSecurityGroups"]
        )

    def exits(self, interface):
        if own(interface)["subnet"]["id"] == harness.OWN_SUBNET["subnet"]:
            return list(ip_network(harness.OWN_SUBNET["egressAddresses"][0]))
        subnet = self.by_id[own(interface)["subnet"]["id"]]
        gateway = self.by_id.get(subnet.inputs["natGateway"]["id"])
        addresses = ids(gateway.inputs["publicIpAddresses"]) if gateway else ()
        return [ip_address(self.by_id[id].outputs["ipAddress"]) for id in addresses]

    def balanced(self, probe):
        (balancer,) = self.graph.of_type("LoadBalancer")
        (rule,) = balancer.inputs["loadBalancingRules"]
        if (rule["protocol"].lower(), rule["frontendPort"]) != (probe.protocol, probe.port):
            return False
        origins = [self.origin(probe.source)]
        public = "publicIPAddress" in balancer.inputs["frontendIPConfigurations"][0]
        if public and isinstance(probe.source, Node):
            origins = [(each, set()) for each in self.exits(self.interface(probe.source))]
        members = [self.interface(node) for node in self.graph.plan.control_plane]
        return bool(origins) and all(
            self.healthy(each) and self.admits(each, *origin, "tcp", rule["backendPort"])
            for each in members
            for origin in origins
        )

    def healthy(self, interface):
        (balancer,) = self.graph.of_type("LoadBalancer")
        (rule,), (check,) = balancer.inputs["loadBalancingRules"], balancer.inputs["probes"]
        pools = ids(own(interface).get("loadBalancerBackendAddressPools", ()))
        joined = rule["backendAddressPool"]["id"] in pools
        return joined and self.admits(interface, HOST, set(), "tcp", check["port"])

    def admits(self, interface, address, groups, protocol, port):
        guard = self.by_id[interface.inputs["networkSecurityGroup"]["id"]].outputs["name"]
        rules = [each for each in self.rules if each["networkSecurityGroupName"] == guard]
        assert {each["direction"] for each in rules} == {"Inbound"}  # Outbound is open by default.
        for rule in sorted([*rules, *DEFAULTS], key=lambda each: each["priority"]):
            if (
                rule["protocol"].lower() in ("*", protocol)
                and in_ports(rule["destinationPortRange"], port)
                and is_target(rule, interface)
                and is_source(rule, address, groups)
            ):
                return rule["access"] == "Allow"
        raise AssertionError("the last default rule matches everything")


def own(interface):
    (configuration,) = interface.inputs["ipConfigurations"]
    return configuration


def ids(references):
    return {each["id"] for each in references}


def in_ports(span, port):
    ends = span.split("-")
    return span == "*" or (port is not None and int(ends[0]) <= port <= int(ends[-1]))


def is_target(rule, interface):
    wanted = ids(rule.get("destinationApplicationSecurityGroups", ()))
    held = ids(own(interface)["applicationSecurityGroups"])
    return rule.get("destinationAddressPrefix") == "*" or bool(wanted & held)


def is_source(rule, address, groups):
    tags = {"*": [ip_network("0.0.0.0/0")], "VirtualNetwork": LINKED}
    tags["AzureLoadBalancer"] = [ip_network(HOST)]
    if tag := rule.get("sourceAddressPrefix"):
        return any(address in each for each in tags[tag])
    if prefixes := rule.get("sourceAddressPrefixes"):
        return any(address in ip_network(each) for each in prefixes)
    return bool(ids(rule["sourceApplicationSecurityGroups"]) & groups)


_clouds = {}


def passes(graph, probe):
    if id(graph) not in _clouds:  # A Cloud holds its graph, so the id is never used again.
        _clouds[id(graph)] = Cloud(graph)
    return _clouds[id(graph)].passes(probe)


@cache
def full():
    return harness.of(reachability.full(harness.CONFIG))


@pytest.mark.parametrize("config", reachability.cases(harness.CONFIG))
def test_planned_flows_pass_and_nothing_else(config):
    graph = harness.of(config)

    assert reachability.failures(graph, passes) == []
    priorities = sorted(each.inputs["priority"] for each in graph.of_type("SecurityRule"))
    assert len(set(priorities)) == len(priorities)
    assert all(100 <= each < 500 for each in priorities[:-1])
    for rule in graph.of_type("SecurityRule"):
        prefixes = map(ip_network, rule.inputs.get("sourceAddressPrefixes", ()))
        assert not [pair for pair in combinations(prefixes, 2) if pair[0].overlaps(pair[1])]


def test_in_the_users_own_subnet():
    graph = harness.record(harness.OWN_SUBNET, network=harness.OWN_RANGES)

    assert reachability.failures(graph, passes) == []


def test_no_rule_can_be_spared():
    spare = [*full().of_type("SecurityRule"), *full().of_type("NatGateway")]

    assert reachability.idle_rules(full(), passes, spare) == []


def test_probes_of_services_get_through_with_integration_only():
    moved = {"extraArgs": {"service-node-port-range": "20000-22767"}}
    for graph, expected in (
        (full(), []),
        (harness.record({"integration": True}), [31234]),
        (harness.record({"integration": True}, apiServer=moved), [21234]),
    ):
        probes = [Probe(HOST, graph.plan.workers[0], "tcp", port) for port in (21234, 31234)]
        assert [each.port for each in probes if passes(graph, each)] == expected


def test_ranges_that_overlap_are_joined():
    graph = harness.record(network={"adminAccess": ["203.0.113.0/24", "203.0.113.7/32"]})
    (rule,) = [r for r in graph.of_type("SecurityRule") if "operators" in r.inputs["description"]]

    assert rule.inputs["sourceAddressPrefixes"] == ["203.0.113.0/24"]


def openings(count):
    ingress = [{"port": 1000 + n, "sources": ["192.0.2.0/24"]} for n in range(count)]
    return harness.record(network={"adminAccess": ["203.0.113.0/24"], "ingress": ingress})


@pytest.mark.slow
def test_the_users_rules_never_move_the_clusters_own():
    before, after = (
        {each.name: each.inputs for each in openings(count).of_type("SecurityRule")}
        for count in (0, 120)
    )

    assert len(after) == len(before) + 120
    assert {name: after[name] for name in before} == before


def test_more_rules_than_priorities_are_refused():
    with pytest.raises(KubeloftError, match=r"network.ingress: 4\d\d rules .* spans"):
        openings(400)
