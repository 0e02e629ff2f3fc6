import json
from base64 import b64decode

import pytest

from tests.support.parts import (
    DUAL,
    IPV6,
    containers,
    live_refusal,
    objects,
    of_kind,
    opened,
    plan,
    refusal,
)

PEER = {"address": "10.0.0.1", "asn": 65001}


def router(**keys):
    return {"kind": "kube-router", **keys}


def flags(made, part=None):
    (agent,) = containers(objects(made, part))
    return dict(each[2:].split("=") for each in agent["command"] if each.startswith("--"))


def pod_mtu(made):
    (agent,) = of_kind(objects(made), "DaemonSet")
    text = agent["spec"]["template"]["metadata"]["annotations"]["kubeloft.io/cni.json"]
    return json.loads(text)["plugins"][0]["mtu"]


@pytest.mark.parametrize(
    ("overlay", "mtu", "tunnel"),
    [("none", 1500, set()), ("ipip", 1480, {("ipip",)}), ("fou", 1468, {("udp", 5555, 5555)})],
)
def test_the_firewall_and_mtu_follow_the_overlay(overlay, mtu, tunnel):
    made = plan(cni=router(overlay=overlay))

    assert pod_mtu(made) == mtu == 1500 - made.needs.mtu_overhead
    assert opened(made, "tunnel") == tunnel
    assert opened(made, "BGP") == {("tcp", 179, 179)}
    assert bool(opened(made, "unencapsulated")) == (not tunnel)
    assert flags(made).get("overlay-encap", "none") == overlay
    assert flags(made)["disable-source-dest-check"] == "false"


def test_families():
    six, both = flags(plan(cni=router(), network=IPV6)), flags(plan(cni=router(), network=DUAL))

    assert (six["enable-ipv4"], six["enable-ipv6"], six["router-id"]) == (
        "false",
        "true",
        "generate",
    )
    assert both["service-cluster-ip-range"] == "10.96.0.0/12,fd00:96::/108"
    assert "router-id" not in both


def test_routers_are_peered_with_and_let_in():
    other = {"address": "10.0.0.2", "asn": 65002, "port": 1179, "password": "a,b $c"}
    made = plan(cni=router(asn=64600, peers=[PEER, other]))
    found, (secret,) = flags(made), of_kind(objects(made), "Secret")

    assert [found[f"peer-router-{key}"] for key in ("ips", "asns", "ports")] == [
        "10.0.0.1,10.0.0.2",
        "65001,65002",
        "179,1179",
    ]
    assert found["cluster-asn"] == "64600"
    passwords = secret["stringData"]["passwords"].split(",")
    assert [b64decode(each) for each in passwords] == [b"", b"a,b $c"]
    assert passwords[1] not in repr(of_kind(objects(made), "DaemonSet"))
    (rule,) = [each for each in made.firewall if each.reason == "BGP routers"]
    assert list(map(str, rule.ranges)) == ["10.0.0.1/32", "10.0.0.2/32"]


@pytest.mark.parametrize(
    ("cni", "more", "message"),
    [
        ({"asn": 3320}, {}, "cni.asn: 3320: kube-router takes a private number"),
        ({"peers": [PEER, PEER]}, {}, "10.0.0.1 is listed 2 times"),
        ({"peers": [PEER]}, {"network": IPV6}, "give the router's IPv6 address"),
        ({"peers": [PEER]}, {"underlay": "openvpn"}, "cannot reach nodes on `underlay`"),
        ({"peers": [PEER | {"password": "x" * 81}]}, {}, "password: TCP MD5 takes at most 80"),
        ({"advertiseServices": True}, {}, "has no router to tell"),
        ({"overlay": "fou"}, {"network": DUAL}, "fou is offered for IPv4 only"),
        ({}, {"platform": "custom"}, "unencapsulated, which custom drops"),
        ({}, {"policy": "kube-router"}, "enforces policy itself; remove `policy`"),
    ],
)
def test_refusals(cni, more, message):
    assert message in refusal(cni=router(**cni), **more)


def test_the_overlay_is_fixed_on_a_live_cluster():
    assert "cni.overlay: ipip cannot replace none" in live_refusal(router(), router(overlay="ipip"))
    assert live_refusal(router(), router(peers=[PEER])) == ""


@pytest.mark.parametrize("cni", ["flannel", "bridge", "none"])
def test_as_policy_alone_it_opens_nothing_and_routes_nothing(cni):
    made = plan(cni=cni, policy="kube-router")
    found = flags(made, made.spec.policy)

    assert [found[key] for key in ("run-firewall", "run-router", "enable-cni")] == [
        "true",
        "false",
        "false",
    ]
    assert made.firewall == plan(cni=cni).firewall
    assert containers(objects(made, made.spec.policy))[0]["image"] in made.artifacts.images


def test_a_new_password_restarts_the_agents_that_read_it_once():
    def agent(password):
        peers = [{"address": "10.0.0.1", "asn": 65000, "password": password}]
        return of_kind(objects(plan(cni={"kind": "kube-router", "peers": peers})), "DaemonSet")

    assert agent("first") == agent("first") != agent("second")
    assert "first" not in repr(agent("first"))
