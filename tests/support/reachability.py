"""The half of the reachability test that is the same on every cloud.

A cloud supplies `passes(graph, probe) -> bool`, which reads the recorded rules by its own
semantics, and then:

    for config in configs(harness.CONFIG):
        assert failures(record(config, ...), passes) == []

    graph = record(full(harness.CONFIG), ...)
    assert idle_rules(graph, passes, graph.of_type("Firewall")) == []
"""

import random
from dataclasses import dataclass
from ipaddress import IPv4Address, ip_address
from itertools import product

import pytest

from kubeloft.needs import API_PORT
from kubeloft.plan import Node
from kubeloft.plan.firewall import NODE_PORTS, SSH_PORT
from tests.support.recording import Resource, stack

API = "api"  # A target: the API's address. It passes if it gets to every control-plane node.
BASTION = "bastion"  # A source or a target.
BALANCER = "balancer"  # A source: the API balancer's health checks, from all their origins.
INTERNET = "internet"  # A target: some public address, by way of NAT.

_STRANGERS = (ip_address("192.0.2.200"), ip_address("172.31.200.9"))
_TEMPTING = (SSH_PORT, 80, 443, 2379, 2380, API_PORT, 8472, 10250, 10256, *NODE_PORTS)
_RANGES = ("203.0.113.0/25", "203.0.113.192/28", "198.51.100.7/32", "192.168.40.0/22")


@dataclass(frozen=True)
class Probe:
    """A new connection. One from an address to a node asks what the node's firewall would do."""

    source: Node | IPv4Address | str
    target: Node | str
    protocol: str  # As in `Rule.protocol`, but never "all".
    port: int | None = None

    def __repr__(self):
        source, target = (getattr(end, "id", end) for end in (self.source, self.target))
        return f"{source} -> {target} {self.protocol}{f'/{self.port}' if self.port else ''}"


def configs(platform, count=12):
    """Stack configs around a minimal `platform` dict; the same ones on every run."""
    return [full(platform), *(_generated(platform, random.Random(n)) for n in range(count - 1))]


def cases(platform):
    """The same as a test's parameters, of which all but two are slow."""
    _, first, second, *rest = configs(platform)  # `idle_rules` covers the full one.
    return [first, second, *(pytest.param(each, marks=pytest.mark.slow) for each in rest)]


def full(platform):
    """A config in which no rule covers for another: two nodes a role, and disjoint ranges."""
    pools = {
        "control": {"role": "control-plane", "count": 2},
        "store": {"role": "etcd", "count": 3},
        "apps": {"count": 2},
    }
    network = {
        "adminAccess": list(_RANGES[:2]),
        "nodePortAccess": [_RANGES[2]],
        "ingress": [{"port": "8000-8010", "sources": [_RANGES[3]]}],
    }
    moved = {"extraArgs": {"service-node-port-range": "20000-22767"}}
    return stack(platform, pools=pools, network=network, apiServer=moved)


def failures(graph, passes):
    return list(_failures(graph, passes))


def idle_rules(graph, passes, rules):
    """Return the rules without which nothing fails.

    Each of `rules` is a Resource or, for an inline rule, a pair: a label and the graph without it.
    """
    assert not (wrong := failures(graph, passes)), wrong
    pairs = [(r.name, graph.without(r)) if isinstance(r, Resource) else r for r in rules]
    assert pairs, "no rules were given"
    return [label for label, lacking in pairs if not next(_failures(lacking, passes), None)]


def must_pass(plan):
    found = [probe for rule in plan.firewall for probe in _of_rule(plan, rule)]
    # Control-plane nodes never call the balancer: several clouds cannot turn such a flow back.
    found += [Probe(n, API, "tcp", API_PORT) for n in plan.nodes if n.role != "control-plane"]
    found += [Probe(node, INTERNET, "tcp", 443) for node in plan.nodes]
    # Said here, and not read from the rules: Kubernetes's conformance suite needs it.
    ends = [(a, b) for a, b in product(plan.nodes, plan.nodes) if a is not b]
    traffic = list(product(("tcp", "udp"), plan.node_ports))
    found += [Probe(*pair, *each) for pair in ends for each in traffic]
    return list({repr(probe): probe for probe in found}.values())


def must_be_closed(plan):
    """From outside, and between nodes, what the plan does not open, at every edge of its rules."""
    edges = {p + step for rule in plan.firewall for p in rule.ports or () for step in (-1, 0, 1)}
    ports = sorted(port for port in {*_TEMPTING, *edges} if 0 < port < 65536)
    traffic = [("icmp", None), ("ipip", None), *product(("tcp", "udp"), ports)]
    one_a_role = list({node.role: node for node in plan.nodes}.values())
    another = list({node.role: node for node in reversed(plan.nodes)}.values())
    doors = [API, BASTION] if plan.spec.platform.bastion else [API]
    ends = [*product(_outsiders(plan), [*one_a_role, *doors]), *product(another, one_a_role)]
    probes = (Probe(a, b, *each) for a, b in ends if a is not b for each in traffic)
    return [p for p in probes if not any(_opens(plan, rule, p) for rule in plan.firewall)]


def _failures(graph, passes):
    yield from (f"blocked: {p}" for p in must_pass(graph.plan) if not passes(graph, p))
    yield from (f"open: {p}" for p in must_be_closed(graph.plan) if passes(graph, p))


def _of_rule(plan, rule):
    assert rule.source != "pods", "no cloud here carries packets with pod addresses"
    targets = [node for node in plan.nodes if node.role in rule.targets]
    addresses = [each[end] for each in rule.ranges for end in (0, -1)]
    if rule.source == "nodes":
        ends = product([node for node in plan.nodes if node.role in rule.roles], targets)
    elif rule.source == "balancer":
        ends = product([BALANCER], targets)
    elif rule.source == "admin" and rule.ports[0] == API_PORT:
        ends = product(addresses, [API])
    elif rule.source == "admin" and plan.spec.platform.bastion:
        ends = [*product(addresses, [BASTION]), *product([BASTION], targets)]
    else:
        ends = product(addresses, targets)
    protocols = ("tcp", "udp") if rule.protocol == "all" else (rule.protocol,)
    for (source, target), protocol in product(ends, protocols):
        ports = rule.ports or ((1, 65535) if protocol in ("tcp", "udp") else (None,))
        yield from (Probe(source, target, protocol, p) for p in ports if source is not target)


def _opens(plan, rule, probe):
    if rule.protocol not in ("all", probe.protocol):
        return False
    if rule.ports and not rule.ports[0] <= probe.port <= rule.ports[1]:
        return False
    if isinstance(probe.source, Node):
        # A range such as 0.0.0.0/0 holds the nodes' own addresses too.
        ends = (plan.facts.nodes[0][0], plan.facts.nodes[0][-1])
        held = any(all(end in each for end in ends) for each in rule.ranges)
        if not (held or probe.source.role in rule.roles):
            return False
    elif not any(probe.source in each for each in rule.ranges):
        return False
    ssh = rule.source == "admin" and probe.port == SSH_PORT
    if probe.target == BASTION:
        return ssh
    if probe.target == API:  # A passthrough balancer shows whatever its nodes open on this port.
        return probe.port == API_PORT and "control-plane" in rule.targets
    return probe.target.role in rule.targets and not (ssh and plan.spec.platform.bastion)


def _outsiders(plan):
    ranges = {each for rule in plan.firewall for each in rule.ranges if each.prefixlen}
    near = {address for each in ranges for address in (each[0] - 1, each[0], each[-1] + 1)}
    inside = (*plan.facts.nodes, *plan.facts.pods)
    return sorted(a for a in {*_STRANGERS, *near} if not any(a in each for each in inside))


def _generated(platform, dice):
    def some(least):
        return dice.sample(_RANGES, dice.randint(least, 2))

    pools = {"control": {"role": "control-plane", "count": dice.choice((1, 3))}}
    if dice.random() < 0.3:
        pools["store"] = {"role": "etcd", "count": dice.choice((1, 3))}
    for name in dice.sample(("apps", "batch"), dice.randint(0, 2)):
        pools[name] = {"count": dice.randint(1, 3)}
    openings = ((80, "tcp"), (443, "tcp"), (443, "udp"), ("8000-8010", "tcp"), (31000, "udp"))
    ingress = [
        {"port": port, "protocol": protocol, "sources": dice.choice((some(1), ["0.0.0.0/0"]))}
        for port, protocol in dice.sample(openings, dice.randint(0, 3))
    ]
    choices = {
        "bastion": dice.random() < 0.6,
        "api": dice.choice(("public", "internal")),
        "integration": dice.random() < 0.3,
    }
    return stack(
        platform | choices,
        pools=pools,
        network={"adminAccess": some(1), "nodePortAccess": some(0), "ingress": ingress},
        cni={"kind": "flannel", "port": dice.choice((8472, 4789))},
        registry=dice.random() < 0.5,
    )
