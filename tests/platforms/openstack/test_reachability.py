"""The recorded security groups, router and balancer, read as Neutron and Octavia read them.

A new connection needs an egress rule on its source's port and an ingress rule on its target's. A
rule that names a group matches the ports in it. An amphora admits its listener's ranges, and calls
from an address of its own; OVN's balancer and a shared address keep the client's.
"""

from dataclasses import dataclass
from ipaddress import IPv4Address, ip_address, ip_network

import pytest

from kubeloft.needs import API_PORT
from kubeloft.plan import Node
from tests.platforms.openstack import harness
from tests.support import reachability
from tests.support.reachability import API, BALANCER, BASTION, INTERNET

NUMBERS = {"ipip": "4", "gre": "47", "esp": "50", "vrrp": "112"}
CHOICES = {"amphora": {}, "ovn": {"balancer": "ovn"}, "none": {"apiAddress": "10.0.0.5"}}


@dataclass(frozen=True)
class End:
    address: IPv4Address
    groups: tuple | None = None  # None: no port of the cluster's.


ELSEWHERE, OCTAVIA = End(ip_address("198.19.200.1")), End(ip_address("10.0.15.201"))


class Neutron:
    def __init__(self, graph):
        self.graph = graph
        self.by_id = {each.id: each for each in graph.resources}
        self.rules = self.inputs("SecGroupRule")
        self.routed = bool(self.inputs("RouterInterface")) and bool(self.inputs("Router"))

    def inputs(self, kind):
        return [each.inputs for each in self.graph.of_type(kind)]

    def passes(self, probe):
        traffic = (probe.protocol, probe.port)
        if probe.source == BALANCER:
            return self.inputs("Monitor") and self.is_served(OCTAVIA, probe.target, *traffic)
        source = self.end(probe.source)
        if probe.target == INTERNET:
            return self.routed and self.connects(source, ELSEWHERE, *traffic)
        if probe.target == API:
            return self.reaches_api(probe.source, *traffic)
        if probe.target == BASTION and not self.is_public(self.port(BASTION).id):
            return False
        return self.connects(source, self.end(probe.target), *traffic)

    def reaches_api(self, who, protocol, port):
        source, inner = self.end(who), self.graph.infrastructure.inner_api_address
        servers, balancers = self.graph.plan.control_plane, self.graph.of_type("LoadBalancer")
        ports = [p.id for p in self.graph.of_type("Port") if p.outputs["allFixedIps"] == [inner]]
        ports += [b.outputs["vipPortId"] for b in balancers if b.outputs["vipAddress"] == inner]
        public = self.graph.plan.spec.platform.api == "public" and not isinstance(who, Node)
        if not ports or (public and not self.is_public(ports[0])):
            return False
        if not balancers:
            # The address leads to every port of its holder, which the probes of nodes cover.
            return port == API_PORT and all(
                {"ipAddress": inner} in self.port(node).inputs.get("allowedAddressPairs", ())
                and self.connects(source, self.end(node), protocol, port)
                for node in servers
            )
        listeners = self.inputs("Listener")
        if (protocol.upper(), port) not in [(e["protocol"], e["protocolPort"]) for e in listeners]:
            return False
        if balancers[0].inputs["loadbalancerProvider"] == "amphora":
            ranges = map(ip_network, listeners[0].get("allowedCidrs") or ["0.0.0.0/0"])
            admitted = any(source.address in each for each in ranges)
            if not (admitted and self.connects(source, OCTAVIA, protocol, port)):
                return False
            source = OCTAVIA
        return all(self.is_served(source, node, protocol, port) for node in servers)

    def is_served(self, source, node, protocol, port):
        members = [(each["address"], each["protocolPort"]) for each in self.inputs("Member")]
        target = self.end(node)
        return (str(target.address), port) in members and self.connects(
            source, target, protocol, port
        )

    def is_public(self, port_id):
        return self.routed and port_id in [each["portId"] for each in self.inputs("FloatingIp")]

    def connects(self, source, target, *traffic):
        leaves = self.allows("egress", source, target, *traffic)
        return leaves and self.allows("ingress", target, source, *traffic)

    def allows(self, direction, own, peer, protocol, port):
        return own.groups is None or any(
            rule["direction"] == direction
            and rule["securityGroupId"] in own.groups
            and rule.get("protocol") in (None, NUMBERS.get(protocol, protocol))
            and rule.get("portRangeMin", 0) <= (port or 0) <= rule.get("portRangeMax", 65535)
            and (
                rule["remoteGroupId"] in (peer.groups or ())
                if "remoteGroupId" in rule
                else peer.address in ip_network(rule["remoteIpPrefix"])
            )
            for rule in self.rules
        )

    def port(self, who):
        if who == BASTION:
            server = self.graph.named("demo-bastion", "Instance")
        else:
            server = self.by_id[self.graph.infrastructure.machines[who.id].instance]
        return self.by_id[server.inputs["networks"][0]["port"]]

    def end(self, who):
        if isinstance(who, IPv4Address):
            return End(who)
        found = self.port(who).outputs
        return End(ip_address(found["allFixedIps"][0]), tuple(found["securityGroupIds"]))


def passes(graph, probe):
    if getattr(graph, "neutron", None) is None:
        graph.neutron = Neutron(graph)
    return bool(graph.neutron.passes(probe))


def _generated():
    for label, choice in CHOICES.items():
        for number, config in enumerate(reachability.configs(harness.CONFIG | choice, 8)):
            marks = [pytest.mark.slow] if number else []
            yield pytest.param(config, id=f"{label}-{number}", marks=marks)


@pytest.mark.parametrize("config", list(_generated()))
def test_what_is_planned_passes_and_nothing_else(config):
    assert reachability.failures(harness.record(config), passes) == []


@pytest.mark.slow
@pytest.mark.parametrize("choice", CHOICES)
def test_every_rule_and_link_is_needed(choice):
    graph = harness.record(reachability.full(harness.CONFIG | CHOICES[choice]))
    kinds = ("SecGroupRule", "RouterInterface", "FloatingIp", "Listener", "Member", "Monitor")
    rules = [each for kind in kinds for each in graph.of_type(kind)]

    # The plan's rule for the nodes stays, though the one for the balancer's subnet covers it.
    covered = [] if choice == "none" else ["demo-control-plane-from-nodes-tcp-6443"]
    assert reachability.idle_rules(graph, passes, rules) == covered


def test_a_listener_that_is_too_wide_is_noticed():
    graph = harness.record(harness.config())
    del graph.named("demo-api", "Listener").inputs["allowedCidrs"]

    assert "open: 192.0.2.200 -> api tcp/6443" in reachability.failures(graph, passes)
