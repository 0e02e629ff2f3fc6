"""The plan's rules as security groups: one for all nodes, one for each role, and the bastion's."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from pulumi import Resource
from pulumi_openstack import networking

from kubeloft.needs import API_PORT, PROTOCOL_NUMBERS, ROLES, Protocol, Role
from kubeloft.plan import Rule
from kubeloft.plan.firewall import SSH_PORT
from kubeloft.platforms.openstack.site import Site

_API, _SSH = (API_PORT, API_PORT), (SSH_PORT, SSH_PORT)
_ANYWHERE = "0.0.0.0/0"


@dataclass(frozen=True)
class Opening:
    """One rule of a group. Neutron refuses a second that differs only in its reason."""

    group: str
    peer: str  # A group or a range.
    protocol: Protocol
    ports: tuple[int, int] | None
    reason: str = field(compare=False)
    outbound: bool = False

    @property
    def name(self) -> str:
        way, ports = "to" if self.outbound else "from", map(str, sorted(set(self.ports or ())))
        return "-".join((self.group, way, self.peer.replace("/", "-"), self.protocol, *ports))


class Firewall:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._ends = ["nodes", "bastion"] if site.spec.bastion else ["nodes"]
        # An operator can change the rules that a new group starts with, so none is kept.
        self.groups = {
            part: networking.SecGroup(
                description=f"kubeloft {part}", delete_default_rules=True, **site.named(part)
            )
            for part in (*self._ends, *ROLES)
        }
        made = {each: self._rule(each) for each in dict.fromkeys(self._openings())}
        self.rules = list(made.values())
        self.egress = [rule for each, rule in made.items() if each.outbound]
        self.ssh = [rule for each, rule in made.items() if each.ports == _SSH]

    def _openings(self) -> Iterator[Opening]:
        spec, plan = self._site.spec, self._site.plan
        for group in self._ends:
            yield Opening(group, _ANYWHERE, "all", None, "egress", outbound=True)
        for rule in plan.firewall:
            targets = _groups(rule.targets)
            ranges = [str(each) for each in rule.ranges if each.version == 4]
            if rule.source == "balancer":
                # Amphorae and OVN's health checks call from ports of their own in the subnet.
                yield from _inbound(rule, targets, [str(plan.facts.nodes[0])])
            elif rule.source == "admin" and rule.ports == _API:
                # An amphora hides its clients, so there the listener holds the allow-list.
                yield from _inbound(rule, targets, [] if spec.octavia == "amphora" else ranges)
            elif rule.source == "admin" and spec.bastion:
                yield from _inbound(rule, ["bastion"], ranges)
                yield from _inbound(rule, targets, ["bastion"])
            else:
                peers = _groups(rule.roles) if rule.source == "nodes" else ranges
                yield from _inbound(rule, targets, peers)

    def _rule(self, opening: Opening) -> Resource:
        group, protocol = self.groups.get(opening.peer), opening.protocol
        first, last = opening.ports or (None, None)
        return networking.SecGroupRule(
            security_group_id=self.groups[opening.group].id,
            direction="egress" if opening.outbound else "ingress",
            ethertype="IPv4",
            protocol=None if protocol == "all" else str(PROTOCOL_NUMBERS.get(protocol, protocol)),
            port_range_min=first,
            port_range_max=last,
            remote_group_id=group.id if group else None,
            remote_ip_prefix=None if group else opening.peer,
            description=opening.reason[:255],
            # A new description would replace the rule, and Neutron would refuse the duplicate.
            **self._site.unnamed(opening.name, ignore_changes=["description"]),
        )


def _groups(roles: Sequence[Role]) -> list[str]:
    return ["nodes"] if set(roles) == set(ROLES) else list(roles)


def _inbound(rule: Rule, groups: Iterable[str], peers: Sequence[str]) -> Iterator[Opening]:
    for group in groups:
        for peer in peers:
            yield Opening(group, peer, rule.protocol, rule.ports, rule.reason)
