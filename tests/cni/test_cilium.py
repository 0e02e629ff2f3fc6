import re

import pytest

from tests.support import parts
from tests.support.parts import DUAL, IPV6, objects, opened, plan, refusal, values


def cilium(**options):
    return {"kind": "cilium", **options}


def chart(**keys):
    return values(objects(plan(**keys)), "cilium")


@pytest.mark.parametrize(
    ("options", "flows"),
    [
        ({}, {("udp", 8472, 8472)}),
        ({"mode": "geneve", "encryption": "ipsec"}, {("udp", 6081, 6081), ("esp",)}),
        ({"mode": "native", "encryption": "wireguard"}, {("udp", 51871, 51871)}),
    ],
)
def test_the_mode_decides_the_firewall(options, flows):
    assert opened(plan(cni=cilium(**options)), "Cilium") == {("tcp", 4240, 4240), ("icmp",), *flows}


def test_it_takes_the_links_mtu_and_the_nodes_pod_ranges():
    found = chart(cni="cilium", platform={"kind": "custom", "mtu": 1460})

    assert (found["MTU"], found["ipam"]) == (1460, {"mode": "kubernetes"})


def test_address_families():
    native = chart(cni=cilium(mode="native"), network=DUAL)
    alone = chart(cni="cilium", network=IPV6)

    assert native["ipv4NativeRoutingCIDR"] == "10.244.0.0/16"
    assert native["ipv6NativeRoutingCIDR"] == "fd00:244::/56"
    assert (alone["ipv4"], alone["underlayProtocol"]) == ({"enabled": False}, "ipv6")


def test_replacing_kube_proxy_drops_its_image_and_goes_straight_to_the_api():
    made = plan(cni=cilium(replaceKubeProxy=True))
    found = values(objects(made), "cilium")

    assert not [image for image in made.artifacts.images if "kube-proxy" in image]
    assert (found["kubeProxyReplacement"], found["k8sServiceHost"]) == (True, made.facts.api_host)


def test_the_ipsec_key_is_the_same_at_every_run_and_precedes_the_release():
    first, again = (objects(plan(cni=cilium(encryption="ipsec")))[0] for _ in range(2))

    assert first == again
    assert re.fullmatch(r"3\+ rfc4106\(gcm\(aes\)\) [0-9a-f]{40} 128", first["stringData"]["keys"])


def test_one_node_runs_one_operator():
    pools = {"control": {"role": "control-plane", "count": 1}}

    assert chart(cni="cilium", pools=pools)["operator"]["replicas"] == 1
    assert chart(cni="cilium")["operator"]["replicas"] == 2


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"cni": cilium(version="1.19"), "version": "1.35"}, 'set `cni.version: "1.20"`'),
        ({"cni": cilium(), "version": "1.37"}, "`cni.allowUntested: true`"),
        ({"cni": cilium(), "platform": "local"}, "eBPF programs"),
        ({"cni": cilium(mode="native"), "platform": "custom"}, "unencapsulated"),
    ],
)
def test_refusals(keys, words):
    assert words in refusal(**keys)


def test_a_live_cluster_keeps_its_kube_proxy():
    assert "cni.replaceKubeProxy: true" in parts.live_refusal(
        "cilium", cilium(replaceKubeProxy=True)
    )
