"""Each pod network that a lab can run, on a real cluster behind the lab's firewall."""

import json
from ipaddress import ip_network
from typing import ClassVar

import pytest

from tests.support.clusters import eventually
from tests.support.networks import NODES, Network, Policy, Reboot, addresses
from tests.support.outsider import SPARE

pytestmark = [pytest.mark.cluster, pytest.mark.slow]

ROUTER = {"address": "10.0.0.1", "asn": 65000}  # No password: not every kernel has TCP MD5.


class TestHostGwIpv6(Network):
    families = (6,)
    keys: ClassVar = {"cni": {"kind": "flannel", "backend": "host-gw"}}


class TestVxlanDualStack(Network):
    families = (4, 6)
    keys: ClassVar = {"cni": {"kind": "flannel", "interface": ["absent0", "eth0"]}}


class TestUdp(Network):
    keys: ClassVar = {"cni": {"kind": "flannel", "backend": "udp"}}


class TestBridge(Reboot, Network):
    families = (6, 4)
    keys: ClassVar = {"cni": "bridge", "kubeProxy": {"mode": "nftables"}}


class TestKubeRouter(Policy, Network):
    """IPv4 alone: the tests' kube-router, 2.1.0, misnames the sets of an IPv6 policy."""

    @classmethod
    def build(cls, stack):
        address = str(stack.plan.facts.nodes[0][SPARE])
        peers = [ROUTER | {"address": address}]
        stack.config["cni"] = {"kind": "kube-router", "asn": 64600, "peers": peers}
        stack.up()

    @classmethod
    def route_to_pods(cls, stack, outsider):
        """Replies to pods can follow only the routes that BGP brought."""
        nodes = [addresses(stack, node)[0] for node in NODES]
        outsider.start_bird(ROUTER["asn"], nodes, 64600)

    def test_an_outside_router_learns_the_pod_routes(self, stack, outsider):
        wanted = {stack.node(n)["spec"]["podCIDR"]: addresses(stack, n)[0] for n in NODES}

        def learnt():
            routes = json.loads(outsider.run("ip -json route show proto bird"))
            found = {each["dst"]: each.get("gateway") for each in routes}
            assert found == wanted, outsider.run("journalctl -n 20 -u bird; ip route")
            return found

        eventually("the router to learn each node's pod range", learnt, 60)


class TestUdpOverOpenVpn(Policy, Network):
    keys: ClassVar = {
        "cni": {"kind": "flannel", "backend": "udp"},
        "underlay": "openvpn",
        "policy": "kube-router",
    }

    def test_nodes_meet_on_the_tunnel_alone(self, stack):
        (tunnel,) = stack.plan.facts.tunnel
        own = [stack.node(node)["status"]["addresses"][0]["address"] for node in NODES]
        kubelet = "curl -skm2 -o /dev/null https://{}:10250; echo $?".format

        assert all(ip_network(each).subnet_of(tunnel) for each in own)
        assert stack.on("control-1", kubelet(own[1])) == "0"
        assert stack.on("control-1", kubelet(addresses(stack, "apps-1")[0])) == "28"
