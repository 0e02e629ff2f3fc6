"""The plan's rules as VPC firewall rules, aimed by one network tag per role."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pulumi import Input, Output
from pulumi_gcp import compute

from kubeloft.needs import PROTOCOL_NUMBERS, ROLES
from kubeloft.plan import Rule
from kubeloft.plan.firewall import SSH_PORT
from kubeloft.platforms.gcp.network import Network
from kubeloft.platforms.gcp.site import BASTION, Site

_HEALTH_CHECKERS = {
    "public": ("35.191.0.0/16", "209.85.152.0/22", "209.85.204.0/22"),
    "internal": ("35.191.0.0/16", "130.211.0.0/22"),
}


@dataclass(frozen=True)
class Rules:
    every: Sequence[compute.Firewall]
    ssh: Sequence[compute.Firewall]  # Those that the first login needs.


@dataclass(frozen=True)
class _Opening:
    name: str
    targets: Sequence[str]
    ranges: Sequence[Input[str]] = ()
    tags: Sequence[str] = ()


def make(site: Site, net: Network) -> Rules:
    made = [
        (rule, _allow(site, net, rule, each))
        for rule in site.plan.firewall
        for each in _openings(site, net, rule)
        # GCP takes a rule with no source as open to everyone.
        if each.ranges or each.tags
    ]
    closing = [_deny_the_rest(site, net)] if site.spec.network else []
    return Rules(
        every=[*(each for _, each in made), *closing],
        ssh=[*(each for rule, each in made if _is_ssh(rule)), *closing],
    )


def _is_ssh(rule: Rule) -> bool:
    return rule.source == "admin" and rule.ports == (SSH_PORT, SSH_PORT)


def _openings(site: Site, net: Network, rule: Rule) -> Iterator[_Opening]:
    """The balancer leaves a packet's source as it is, so the nodes' rules are its allow-list."""
    ranges = [str(each) for each in rule.ranges if each.version == 4]
    if rule.source == "balancer":
        yield _Opening(rule.name, rule.targets, _HEALTH_CHECKERS[site.spec.api])
        if site.spec.api == "public" and net.nat_address is not None:
            yield _Opening("api-from-nat", rule.targets, [Output.concat(net.nat_address, "/32")])
    elif _is_ssh(rule) and site.spec.bastion:
        yield _Opening("ssh-to-bastion", [BASTION], ranges)
        yield _Opening("ssh-from-bastion", rule.targets, tags=[BASTION])
    else:
        yield _Opening(rule.name, rule.targets, ranges, rule.roles)


def _allow(site: Site, net: Network, rule: Rule, opening: _Opening) -> compute.Firewall:
    protocol = str(PROTOCOL_NUMBERS.get(rule.protocol, rule.protocol))
    ports = ["-".join(map(str, sorted(set(rule.ports))))] if rule.ports else None
    return compute.Firewall(
        site.logical(opening.name),
        name=site.physical(opening.name),
        project=site.spec.project,
        network=net.id,
        description=rule.reason,
        direction="INGRESS",
        allows=[{"protocol": protocol, "ports": ports}],
        source_ranges=opening.ranges or None,
        source_tags=[site.physical(each) for each in opening.tags] or None,
        target_tags=[site.physical(each) for each in opening.targets],
        opts=site.opts,
    )


def _deny_the_rest(site: Site, net: Network) -> compute.Firewall:
    """A project's `default` network opens SSH on every VM to the internet, at priority 65534."""
    return compute.Firewall(
        site.logical("deny"),
        name=site.physical("deny"),
        project=site.spec.project,
        network=net.id,
        description="keeps the network's catch-all rules off this cluster",
        direction="INGRESS",
        priority=65000,
        denies=[{"protocol": "all"}],
        source_ranges=["0.0.0.0/0"],
        target_tags=[site.physical(each) for each in (*ROLES, BASTION)],
        opts=site.opts,
    )
