import pytest

from kubeloft.cni.bridge import USER
from tests.support import sites
from tests.support.parts import DUAL, live_refusal, objects, of_kind, opened, plan, refusal


def bridge(**keys):
    return {"kind": "bridge", **keys}


def test_it_needs_no_image_and_may_only_read_nodes():
    made = plan(cni="bridge")
    (role,), (binding,) = (of_kind(objects(made), k) for k in ("ClusterRole", "ClusterRoleBinding"))

    assert made.needs.images == ()
    assert role["rules"] == [
        {"apiGroups": [""], "resources": ["nodes"], "verbs": ["list", "watch"]}
    ]
    assert binding["subjects"][0]["name"] == USER
    assert opened(made, "unencapsulated") == {("all",)}
    assert sites.files(made, "apps-1")["/etc/kubeloft/bridge/client.pem"].secret


@pytest.mark.parametrize("cni", [bridge(), bridge(mode="vlan", vlan=7, gateway="10.244.0.1")])
def test_more_nodes_change_no_other_nodes_files(cni):
    pools = {"control": {"role": "control-plane", "count": 3}, "apps": {"count": 9}}

    assert sites.files(plan(cni=cni), "apps-1") == sites.files(plan(cni=cni, pools=pools), "apps-1")


def test_other_networks_get_none_of_its_files():
    assert not [path for path in sites.files(plan(), "apps-1") if "bridge" in path]


@pytest.mark.parametrize(
    ("cni", "more", "message"),
    [
        ({"vlan": 7}, {}, "cni.vlan: 7 is for a physical network; set `cni.mode`"),
        ({"mode": "vlan"}, {}, "vlan needs a tag"),
        ({"mode": "vlan", "vlan": 4095}, {}, "cni.vlan: 4095"),
        ({"mode": "macvlan"}, {"network": DUAL}, "macvlan is offered for IPv4 only"),
        ({"mode": "macvlan", "gateway": "10.244.3.9"}, {}, "only 10.244.0.1 and 10.244.255.254"),
        ({"mode": "macvlan"}, {"policy": "kube-router"}, "never sees packets between macvlan pods"),
        ({"mode": "macvlan"}, {"underlay": "openvpn"}, "would bypass `underlay`"),
        ({"mode": "macvlan"}, {"platform": "local"}, "local has no physical network for pods"),
        ({}, {"platform": "custom"}, "unencapsulated, which custom drops"),
    ],
)
def test_refusals(cni, more, message):
    assert message in refusal(cni=bridge(**cni), **more)


def test_the_physical_network_is_fixed_on_a_live_cluster():
    old, new = (bridge(mode="vlan", vlan=tag) for tag in (7, 8))

    assert "cni.vlan: 8 cannot replace 7" in live_refusal(old, new)
