"""The firewall rules that a cluster's parts need. Platforms open these and no more."""

import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from kubeloft.model import Network
from kubeloft.needs import API_PORT, ROLES, Facts, Flow, Needs, Protocol, Role
from kubeloft.plan.nodes import Node
from kubeloft.spec.network import NetworkSpec

SSH_PORT = 22
NODE_PORTS = (30000, 32767)
# SSH, etcd and the kubelet, which a wide NodePort range must not open to every node.
_RESERVED_TCP = (SSH_PORT, 2379, 2380, 10250)


@dataclass(frozen=True)
class Rule:
    """Traffic that may reach the nodes with a role in `targets`. Replies always pass.

    `source` says from where:
    - nodes: machines with a role in `roles`; with `destinations`, only to those addresses.
    - pods: packets that still carry a pod's address, in `ranges`.
    - admin: operators in `ranges`; SSH by way of any bastion, the API by way of its balancer.
    - balancer: the API's load balancer and its health checks.
    - outside: others in `ranges`.
    - clients: those in `ranges`, only to `destinations`, the addresses of LoadBalancer Services.
    """

    source: Literal["nodes", "pods", "admin", "balancer", "outside", "clients"]
    protocol: Protocol
    ports: tuple[int, int] | None
    targets: tuple[Role, ...]
    reason: str
    roles: tuple[Role, ...] = ()
    ranges: tuple[Network, ...] = ()
    destinations: tuple[Network, ...] = ()
    node_ports: bool = False  # For Services: no program of the cluster listens on these ports.

    @property
    def name(self) -> str:
        """Unique in a plan, at most 30 characters, and the same whatever other rules exist."""
        ports = sorted(set(self.ports or ()))
        scope = zlib.crc32(repr((self.roles, self.targets, bool(self.destinations))).encode())
        return "-".join(map(str, (self.source, self.protocol, *ports, f"{scope % 4096:03x}")))


def node_ports(flag: str | None) -> tuple[int, int]:
    """By the API server's `service-node-port-range`: FIRST-LAST, FIRST+MORE, or one port."""
    if not (found := re.fullmatch(r"(\d{1,5})(?:([-+])(\d{1,5}))?", flag or "", re.ASCII)):
        return NODE_PORTS
    first, second = int(found[1]), int(found[3] or found[1])
    return first, first + second if found[2] == "+" else second


def rules(
    network: NetworkSpec,
    facts: Facts,
    nodes: Sequence[Node],
    needs: Needs,
    ports: tuple[int, int] = NODE_PORTS,
) -> tuple[Rule, ...]:
    etcd_roles = tuple(dict.fromkeys(node.role for node in nodes if node.runs_etcd))
    flows = (*_kubernetes(etcd_roles), *needs.flows)
    if facts.tunnel:
        flows = tuple(each for each in flows if each.beneath or each.ranges)
    found = [*_from_outside(network, facts, ports), *(_rule(each, ports) for each in flows)]
    if not facts.tunnel:  # An underlay carries whatever one node sends to another.
        found += _node_ports_inside(facts, ports)
    if needs.routed_pods and not facts.tunnel:
        reason = "pod traffic, unencapsulated"
        found += [
            Rule("pods", "all", None, ROLES, reason, ranges=facts.pods),
            Rule("nodes", "all", None, ROLES, reason, roles=ROLES, destinations=facts.pods),
        ]
    return _merged(found)


def _kubernetes(etcd: tuple[Role, ...]) -> Iterator[Flow]:
    control: tuple[Role, ...] = ("control-plane",)
    clients = tuple(role for role in ROLES if role in (*control, *etcd))
    yield Flow("tcp", API_PORT, reason="the API, for nodes and pods", targets=control, beneath=True)
    yield Flow("tcp", 10250, reason="the kubelet, for logs and exec", sources=control)
    if etcd:
        yield Flow("tcp", 2379, reason="etcd clients", sources=clients, targets=etcd)
        yield Flow("tcp", 2380, reason="etcd peers", sources=etcd, targets=etcd)


def _from_outside(network: NetworkSpec, facts: Facts, ports: tuple[int, int]) -> Iterator[Rule]:
    control: tuple[Role, ...] = ("control-plane",)
    # Not only workers: the control plane may run workloads, now or after the last worker goes.
    serving: tuple[Role, ...] = ("control-plane", "worker")
    api = (API_PORT, API_PORT)
    if admins := (*facts.fabric.admin_ranges, *network.admin_access):
        yield Rule("admin", "tcp", (SSH_PORT, SSH_PORT), ROLES, "SSH", ranges=admins)
        yield Rule("admin", "tcp", api, control, "the API, for operators", ranges=admins)
    if facts.fabric.balancer:
        yield Rule("balancer", "tcp", api, control, "the API's load balancer")
    if clients := network.node_port_access or facts.fabric.admin_ranges:
        yield Rule("outside", "tcp", ports, serving, "NodePorts", ranges=clients)
        yield Rule("outside", "udp", ports, serving, "NodePorts", ranges=clients)
    for each in network.ingress:
        yield Rule("outside", each.protocol, each.port, serving, "ingress", ranges=each.sources)


def _node_ports_inside(facts: Facts, ports: tuple[int, int]) -> Iterator[Rule]:
    """Kubernetes promises that nodes and pods reach a NodePort on every node."""
    # A pod calls from its node's address, unless a nonMasquerade range lies inside the node range.
    unmasqueraded = facts.nodes_see_pod_addresses
    spans: list[tuple[Protocol, tuple[int, int]]] = [("udp", ports)]
    spans += [("tcp", each) for each in _without(ports, _RESERVED_TCP)]
    for protocol, span in spans:
        rule = Rule("nodes", protocol, span, ROLES, "NodePorts", roles=ROLES, node_ports=True)
        yield rule
        if unmasqueraded:
            yield replace(rule, source="outside", roles=(), ranges=facts.pods)


def _without(span: tuple[int, int], ports: Iterable[int]) -> Iterator[tuple[int, int]]:
    first, last = span
    for gap in (*sorted(each for each in ports if first <= each <= last), last + 1):
        if first < gap:
            yield first, gap - 1
        first = gap + 1


def _rule(flow: Flow, node_ports: tuple[int, int]) -> Rule:
    ports = None if flow.port is None else (flow.port, flow.last_port or flow.port)
    if flow.node_ports:
        ports = node_ports
    if flow.ranges:
        rule = Rule("outside", flow.protocol, ports, flow.targets, flow.reason, ranges=flow.ranges)
        if flow.destinations:
            return replace(rule, source="clients", destinations=flow.destinations)
        return rule
    return Rule("nodes", flow.protocol, ports, flow.targets, flow.reason, roles=flow.sources)


def _merged(found: Iterable[Rule]) -> tuple[Rule, ...]:
    """Clouds refuse a rule that repeats another, so those that differ in ranges alone join."""
    by_name: dict[str, Rule] = {}
    for rule in found:
        first = by_name.get(rule.name, rule)
        ranges = sorted({*first.ranges, *rule.ranges}, key=lambda each: (each.version, each))
        reasons = dict.fromkeys([*first.reason.split("; "), rule.reason])
        by_name[rule.name] = replace(first, ranges=tuple(ranges), reason="; ".join(reasons))
    return tuple(by_name[name] for name in sorted(by_name))
