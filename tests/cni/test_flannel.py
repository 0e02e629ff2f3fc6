import json
import subprocess

import pytest

from tests.support import sites
from tests.support.parts import (
    DUAL,
    IPV4,
    IPV6,
    containers,
    live_refusal,
    objects,
    of_kind,
    opened,
    plan,
    refusal,
)

SIX_FIRST = {"nodes": DUAL["nodes"][::-1]}
RULES = "/etc/kubeloft/masquerade.nft"


def flannel(**keys):
    return {"kind": "flannel", **keys}


def settings(made):
    (agent,) = of_kind(objects(made), "DaemonSet")
    annotations = agent["spec"]["template"]["metadata"]["annotations"]
    return json.loads(annotations["kubeloft.io/net-conf.json"])


def link_flags(made, host_ips):
    """What flanneld is given once a real shell has read the command."""
    script = containers(objects(made))[-1]["command"][2].partition("--kube-subnet-mgr")[2]
    script = script.partition(" &\n")[0]
    command = ["/bin/sh", "-c", f"printf '%s\\n' {script}"]
    return subprocess.check_output(command, env={"IPS": host_ips}, text=True).split()


@pytest.mark.parametrize(
    ("keys", "network", "backend", "ports", "overhead"),
    [
        ({}, IPV4, {"Type": "vxlan", "Port": 8472, "MTU": 1500}, [8472], 50),
        ({"port": 4789}, DUAL, {"Type": "vxlan", "Port": 4789, "MTU": 1480}, [4789], 70),
        ({"backend": "UDP"}, IPV4, {"Type": "udp", "Port": 8285}, [8285], 28),
        ({"backend": "host-gw"}, IPV6, {"Type": "host-gw"}, [], 0),
        *(
            (
                {"backend": "wireguard"},
                network,
                {"Type": "wireguard", "ListenPort": 51820, "ListenPortV6": 51821, "MTU": 1500},
                ports,
                80,
            )
            for network, ports in ((IPV4, [51820]), (IPV6, [51821]), (DUAL, [51820, 51821]))
        ),
    ],
)
def test_the_firewall_and_mtu_follow_the_back_end(keys, network, backend, ports, overhead):
    made = plan(cni=flannel(**keys), network=network)

    assert settings(made)["Backend"] == backend
    assert opened(made, "Flannel") == {("udp", port, port) for port in ports}
    assert made.needs.mtu_overhead == overhead
    assert bool(opened(made, "unencapsulated")) == (not ports)
    assert {each["image"] for each in containers(objects(made))} == set(made.needs.images)


def test_it_gets_the_ranges_of_each_family():
    six = settings(plan(network=IPV6))
    both = settings(plan(network=SIX_FIRST | {"pods": ["fd00:7::/56", "172.20.0.0/16"]}))

    assert (six["EnableIPv4"], six["EnableIPv6"], "Network" in six) == (False, True, False)
    assert (both["Network"], both["IPv6Network"]) == ("172.20.0.0/16", "fd00:7::/56")


@pytest.mark.parametrize(
    ("network", "host_ips", "flags"),
    [
        (IPV4, "10.0.0.7", ["--iface=10.0.0.7"]),
        (IPV6, "fd00:1::7", ["--iface-regex=^fd00:1::7$"]),
        (DUAL, "10.0.0.7,fd00:1::7", ["--iface=10.0.0.7", "--public-ipv6=fd00:1::7"]),
        (SIX_FIRST, "fd00:1::7,10.0.0.7", ["--iface=10.0.0.7", "--public-ipv6=fd00:1::7"]),
    ],
)
def test_it_uses_the_nodes_own_addresses(network, host_ips, flags):
    assert link_flags(plan(network=network), host_ips) == flags


def test_named_interfaces_are_tried_in_order():
    made = plan(cni=flannel(interface=["ens4", "bond0.7"]))

    assert link_flags(made, "10.0.0.7") == ["--iface=ens4", "--iface=bond0.7"]


@pytest.mark.parametrize(
    ("flanneld", "status", "configured"),
    [("exit 3", 1, []), ("echo range >subnet.env; sleep 0.5; exit 3", 3, ["10-flannel.conflist"])],
)
def test_only_an_agent_with_a_range_configures_its_node(tmp_path, flanneld, status, configured):
    script = containers(objects(plan()))[-1]["command"][2].replace("/etc/cni/", "")
    for folder in ("/opt/bin", "/run/flannel", "/etc/kube-flannel"):
        script = script.replace(folder, ".")
    (tmp_path / "net.d").mkdir()
    (tmp_path / "cni.json").touch()
    (tmp_path / "flanneld").write_text(f"#!/bin/sh\n{flanneld}\n")
    (tmp_path / "flanneld").chmod(0o755)

    assert subprocess.run(["sh", "-c", script], cwd=tmp_path, timeout=20).returncode == status
    assert [each.name for each in (tmp_path / "net.d").iterdir()] == configured


def test_no_back_end_is_privileged():
    agent = containers(objects(plan(cni=flannel(backend="udp"))))[-1]

    assert "privileged" not in agent["securityContext"]
    assert "/dev/net/tun" in [each["mountPath"] for each in agent["volumeMounts"]]


ARM = {"control": {"role": "control-plane", "count": 1, "arch": "arm64"}}


@pytest.mark.parametrize(
    ("cni", "more", "message"),
    [
        ({"backend": "udp"}, {"network": DUAL}, "udp carries IPv4 only; use vxlan"),
        ({"backend": "udp"}, {"pools": ARM}, "udp is built for amd64 only"),
        ({"backend": "host-gw", "port": 1}, {}, "cni.port: 1: host-gw has no tunnel"),
        ({"backend": "host-gw"}, {"platform": "custom"}, "unencapsulated, which custom drops"),
        ({"backend": "wireguard", "port": 65535}, {}, "cni.port: 65535 leaves no port"),
        ({"backend": "ipsec"}, {}, "cni.backend: \"ipsec\": expected 'vxlan'"),
        ({"interface": "eth0; reboot"}, {}, "expected an interface's name"),
        ({"interface": "eth1"}, {"underlay": "openvpn"}, "eth1 would bypass `underlay`"),
        (
            {},
            {"network": IPV6, "platform": {"kind": "custom", "ipv6": True, "mtu": 1340}},
            "an MTU of 1270, and IPv6 needs 1280",
        ),
    ],
)
def test_refusals(cni, more, message):
    assert message in refusal(cni=flannel(**cni), **more)


def test_the_back_end_is_fixed_on_a_live_cluster():
    assert "cni.backend: host-gw cannot replace vxlan" in live_refusal(
        flannel(), flannel(backend="host-gw")
    )
    assert live_refusal(flannel(), flannel(port=4789)) == ""


def test_no_rules_are_sent_unless_a_range_is_exempt():
    assert RULES not in sites.files(plan(), "apps-1")


def test_a_wide_exempt_range_spares_the_clusters_own():
    wanted = ["10.0.0.0/8", "10.1.0.0/16", "192.168.0.0/16", "2001:db8::/32"]
    text = sites.files(plan(network=IPV4 | {"nonMasquerade": wanted}), "apps-1")[RULES].text

    assert [line.split("meta")[0].strip() for line in text.splitlines() if "snat" in line] == [
        "ip saddr 10.244.0.0/16 ip daddr 10.0.0.0/8 "
        "ip daddr != 10.0.0.0/24 ip daddr != 10.244.0.0/16",
        "ip saddr 10.244.0.0/16 ip daddr 192.168.0.0/16",
    ]


def test_it_warns_where_a_pods_address_goes_nowhere():
    network = IPV4 | {"nonMasquerade": "192.168.0.0/16"}

    assert plan(network=network).warnings() == []
    assert "custom drops packets" in plan(network=network, platform="custom").warnings()[0]
