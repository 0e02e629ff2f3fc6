"""The plan's rules for a host's own firewall. None of them ever names the SSH port.

firewalld and ufw only get openings. An nftables table closes the cluster's ports to the rest.
Nodes are admitted by their range, so that a new one changes no other's firewall.
"""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from kubeloft.model import Network
from kubeloft.needs import API_PORT, PROTOCOL_NUMBERS, Protocol, Role
from kubeloft.node.text import Value, lines
from kubeloft.plan import Plan, Rule
from kubeloft.plan.firewall import SSH_PORT

_VRRP_GROUP = {4: "224.0.0.18", 6: "ff02::12"}


@dataclass(frozen=True)
class Opening:
    source: Network | None  # None: anyone.
    protocol: Protocol
    ports: tuple[int, int] | None = None

    def span(self, dash: str = "-") -> str:
        return dash.join(map(str, sorted(set(self.ports or ()))))


def values(plan: Plan, role: Role) -> dict[str, Value]:
    """For platforms/hosts/steps/firewall.sh."""
    opened = list(dict.fromkeys(_openings(plan, role)))
    forwarded = (*plan.facts.pods, *plan.facts.tunnel)
    return {
        "GUARD": nftables(plan, role),
        "FIREWALLD_IN": _policy("HOST", [_rich(each) for each in opened]),
        "FIREWALLD_THROUGH": _policy("ANY", list(_rich_forwarding(forwarded))),
        "FIREWALLD_ZONE": _zone(forwarded),
        "UFW": [
            f"{rule} comment kubeloft-{zlib.crc32(rule.encode()):08x}"
            for rule in dict.fromkeys(_ufw(opened, forwarded))
        ],
    }


def _inside(plan: Plan) -> tuple[Network, ...]:
    # A pod keeps its own address when it calls the host that it runs on.
    return (*plan.facts.nodes, *plan.facts.pods, *plan.facts.tunnel)


def _openings(plan: Plan, role: Role) -> Iterator[Opening]:
    for rule in plan.firewall:
        # Pod addresses are for forwarding, and SSH is left to the host's owner.
        forwards = rule.source == "pods" or rule.destinations
        if role not in rule.targets or forwards or rule.ports == (SSH_PORT, SSH_PORT):
            continue
        inside = _inside(plan) if rule.protocol == "tcp" or rule.node_ports else plan.facts.nodes
        for source in rule.ranges or inside:
            yield Opening(source, rule.protocol, rule.ports)
    if role == "control-plane" and not plan.spec.network.admin_access:
        yield Opening(None, "tcp", (API_PORT, API_PORT))
    for each in (*plan.facts.tunnel, *(plan.facts.pods if plan.needs.routed_pods else ())):
        yield Opening(each, "all")


def nftables(plan: Plan, role: Role) -> str:
    opened = dict.fromkeys(_openings(plan, role))
    closed = {
        Opening(None, rule.protocol, rule.ports)
        for rule in plan.firewall
        # NodePorts are closed below. Here the drop would also hit the host's own programs.
        if rule.source == "nodes" and role in rule.targets and rule.ports and not rule.node_ports
    }
    arriving = [
        *(f"{_from(o.source)}{o.protocol} dport {o.span()} accept" for o in opened if o.ports),
        *(f"{_from(o.source)}accept" for o in opened if o.protocol == "all"),
        *sorted(f"{each.protocol} dport {each.span()} drop" for each in closed),
    ]
    # A NodePort is translated before any filter sees it, so it is known by its original port.
    translated = "ct status dnat meta l4proto {} ct original proto-dst {}"
    passing = [
        *(f"{_from(each)}accept" for each in _inside(plan)),
        # A LoadBalancer Service's own port may be among the NodePorts' numbers.
        *(
            f"ct original {_family(each)} daddr {each} accept"
            for rule in _for_clients(plan, role)
            for each in rule.destinations
        ),
        *(
            f"{_from(each.source)}{translated.format(each.protocol, each.span())} accept"
            for each in opened
            if each.ports and each.source not in (None, *_inside(plan))
        ),
        *(
            f"{translated.format(protocol, Opening(None, 'all', plan.node_ports).span())} drop"
            for protocol in ("tcp", "udp")
        ),
    ]
    text = ["table inet kubeloft-host", "delete table inet kubeloft-host"]
    text += ["table inet kubeloft-host {"]
    chains = {("input", -5): ['iifname "lo" accept', *arriving], ("forward", -5): passing}
    if clients := list(_clients(plan, role)):
        chains["prerouting", -105] = clients  # Just before kube-proxy translates the address.
    for (hook, priority), rules in chains.items():
        head = [
            f"type filter hook {hook} priority {priority};",
            "ct state established,related accept",
        ]
        text += [f"  chain {hook} {{", *(f"    {each}" for each in (*head, *rules)), "  }"]
    return lines([*text, "}"])


def _for_clients(plan: Plan, role: Role) -> list[Rule]:
    return [rule for rule in plan.firewall if rule.source == "clients" and role in rule.targets]


def _clients(plan: Plan, role: Role) -> Iterator[str]:
    """Close the addresses of LoadBalancer Services to all but their clients and the cluster."""
    for rule in _for_clients(plan, role):
        for target in rule.destinations:
            sources = [e for e in (*_inside(plan), *rule.ranges) if e.version == target.version]
            if all(each.prefixlen for each in sources):
                to = f"{_family(target)} daddr {target}"
                # A neighbour checks its cached entry with a packet to the address itself.
                if target.version == 6:
                    yield f"{to} icmpv6 type nd-neighbor-solicit accept"
                yield from (f"{_from(each)}{to} accept" for each in sources)
                yield f"{to} drop"


def _family(network: Network) -> str:
    return "ip" if network.version == 4 else "ip6"


def _from(source: Network | None) -> str:
    return f"{_family(source)} saddr {source} " if source else ""


def _policy(egress: str, rules: list[Element]) -> str:
    """A policy and not a zone: a zone would take its sources away from the one that allows SSH."""
    policy = Element("policy", target="CONTINUE", priority="-100")
    SubElement(policy, "ingress-zone", name="ANY")
    SubElement(policy, "egress-zone", name=egress)
    policy.extend(rules)
    indent(policy)
    return tostring(policy, encoding="unicode") + "\n"


def _zone(ranges: tuple[Network, ...]) -> str:
    """firewalld 2 applies no policy between two interfaces that are in no zone, as pods' are."""
    zone = Element("zone", target="ACCEPT")
    # In halves, since two zones may not name one range, and the owner's may have it already.
    for half in (half for each in ranges for half in each.subnets()):
        SubElement(zone, "source", address=str(half))
    indent(zone)
    return tostring(zone, encoding="unicode") + "\n"


def _rich(opening: Opening) -> Element:
    rule, source, protocol = Element("rule"), opening.source, opening.protocol
    if source:
        rule.set("family", f"ipv{source.version}")
        SubElement(rule, "source", address=str(source))
    if opening.ports:
        SubElement(rule, "port", port=opening.span(), protocol=protocol)
    elif protocol == "icmp" and source and source.version == 6:
        SubElement(rule, "protocol", value="ipv6-icmp")
    elif protocol != "all":
        SubElement(rule, "protocol", value=str(PROTOCOL_NUMBERS.get(protocol, protocol)))
        if protocol == "vrrp" and source and source.version == 6:
            rule[0].set("address", "fe80::/10")  # It speaks from its link-local address.
    SubElement(rule, "accept")
    return rule


def _rich_forwarding(ranges: tuple[Network, ...]) -> Iterator[Element]:
    for each in ranges:
        for end in ("source", "destination"):
            rule = Element("rule", family=f"ipv{each.version}")
            SubElement(rule, end, address=str(each))
            SubElement(rule, "accept")
            yield rule


def _ufw(opened: list[Opening], forwarded: tuple[Network, ...]) -> Iterator[str]:
    for each in opened:
        rule = f"prepend allow from {each.source or 'any'}"
        if each.ports:
            yield f"{rule} to any port {each.span(':')} proto {each.protocol}"
        elif each.protocol == "vrrp" and each.source:  # Older releases know it by no name.
            yield f"prepend allow to {_VRRP_GROUP[each.source.version]}"
        elif each.protocol in ("ipip", "all"):  # ufw cannot name IP-in-IP.
            yield rule
        elif each.protocol != "icmp":  # Its own rules let pings in.
            yield f"{rule} proto {each.protocol}"
    for network in forwarded:
        yield from (f"route prepend allow {end} {network}" for end in ("from", "to"))
