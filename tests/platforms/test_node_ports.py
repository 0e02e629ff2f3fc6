"""NodePorts between nodes: the plan's rules, and a host's own firewall."""

import re

import pytest

from kubeloft.features.host_firewall import rules
from kubeloft.needs import ROLES
from tests.support.parts import IPV4, plan


def ranged(text):
    return plan(apiServer={"extraArgs": {"service-node-port-range": text}})


def inside(made):
    return [each for each in made.firewall if each.node_ports]


def test_every_node_reaches_them_on_every_node():
    assert [(r.protocol, r.ports, r.roles, r.targets) for r in inside(plan())] == [
        (protocol, (30000, 32767), ROLES, ROLES) for protocol in ("tcp", "udp")
    ]


@pytest.mark.parametrize(
    ("text", "udp", "tcp"),
    [
        ("20000+99", (20000, 20099), {(20000, 20099)}),
        ("2380-10250", (2380, 10250), {(2381, 10249)}),
        ("1-65535", (1, 65535), {(1, 21), (23, 2378), (2381, 10249), (10251, 65535)}),
    ],
)
def test_they_follow_the_range_but_never_open_ssh_etcd_or_the_kubelet(text, udp, tcp):
    found = {(each.protocol, each.ports) for each in inside(ranged(text))}

    assert found == {("udp", udp), *(("tcp", each) for each in tcp)}


@pytest.mark.parametrize(("kept", "admitted"), [("10.0.0.0/25", 2), ("10.0.0.0/16", 0)])
def test_pods_are_admitted_only_if_nodes_see_their_own_addresses(kept, admitted):
    made = plan(network=IPV4 | {"nonMasquerade": [kept]})

    assert [each.ranges for each in inside(made) if each.ranges] == [made.facts.pods] * admitted


def test_an_underlay_needs_no_rule():
    assert inside(plan(underlay="openvpn")) == []


def test_a_host_closes_the_range_to_outsiders_but_not_its_own_programs():
    values = rules.values(ranged("20000-22767"), "worker")

    assert re.findall(r"proto-dst (\S+) drop", values["GUARD"]) == ["20000-22767"] * 2
    assert "dport 20000-22767 drop" not in values["GUARD"]
    for protocol in ("tcp", "udp"):
        assert f"from 10.0.0.0/24 to any port 20000:22767 proto {protocol}" in str(values["UFW"])
