"""What every pod network must do. Each subclass builds one cluster of two nodes for its tests."""

import secrets
from contextlib import suppress
from ipaddress import ip_interface, ip_network
from typing import ClassVar

import httpx2
import pytest
import yaml

from kubeloft.errors import KubeloftError
from kubeloft.lab.addresses import HOST
from kubeloft.model import host_port
from tests.support import registry
from tests.support.clusters import Stack, eventually, pools
from tests.support.outsider import SPARE, Outsider
from tests.support.pods import PORT, Pod, bare

NODES = ("control-1", "apps-1")
HOST_PORT = 8088
_STATE = """ip -br address; ip route; ip -6 route; tail -n 20 /etc/cni/net.d/*
journalctl -n 20 -u 'kubeloft-*'; journalctl -n 10 -u kubelet; crictl ps --all
tail -n 25 /var/log/pods/kube-system_{kube-{flannel,router,proxy},coredns}*/*/*.log"""


def addresses(stack, node):
    """The machine's own, which an underlay's do not replace."""
    found = stack.on(node, "ip -o address show dev eth0 scope global | awk '{print $4}'").split()
    by_family = {each.version: str(each.ip) for each in map(ip_interface, found)}
    return [by_family[each.version] for each in stack.plan.facts.nodes]


class Network:
    families = (4,)
    keys: ClassVar = {}

    @pytest.fixture(scope="class")
    @classmethod
    def config(cls):
        choices = {
            4: f"10.217.{secrets.randbelow(256)}.0/24",
            6: f"fd4b:{secrets.token_hex(2)}::/64",
        }
        ranges = [ip_network(choices[each]) for each in cls.families]
        network = {
            "nodes": [str(each) for each in ranges],
            "nonMasquerade": [str(ip_network(each[SPARE])) for each in ranges],
            "ingress": [{"port": HOST_PORT, "sources": [str(ip_network(r[HOST])) for r in ranges]}],
        }
        return {"pools": pools(1, 1), "network": network, "registry": True}

    @pytest.fixture(scope="class")
    @classmethod
    def stack(cls, request, config, tmp_path_factory):
        stack = Stack(tmp_path_factory.mktemp("stack"), **config, **cls.keys)
        failures = request.session.testsfailed
        try:
            cls.build(stack)
            yield stack
            for node in NODES if request.session.testsfailed > failures else ():
                print(node, stack.on(node, f"{_STATE}; true"), sep="\n")
        finally:
            stack.clean_up()

    @classmethod
    def build(cls, stack):
        stack.up()

    @pytest.fixture(scope="class")
    @classmethod
    def pods(cls, stack):
        """A client, a server on the other node, and the server's Service."""
        server = Pod(stack, "server", "apps-1", hostPort=HOST_PORT)
        return Pod(stack, "client", "control-1"), server, server.expose()

    @pytest.fixture(scope="class")
    @classmethod
    def outsider(cls, stack):
        outsider = Outsider(stack)
        cls.route_to_pods(stack, outsider)
        return outsider

    @classmethod
    def route_to_pods(cls, stack, outsider):
        for node in NODES:
            ranges = stack.node(node)["spec"]["podCIDRs"]
            for pods, address in zip(ranges, addresses(stack, node), strict=True):
                outsider.run(f"ip route add {pods} via {address}")

    def test_the_check_passes(self, stack):
        rows = stack.kubeloft("check", "--seconds", "90").stdout.splitlines()[1:]

        assert [row.split()[-1] for row in rows] == ["ok"] * 2 * (1 + 3 * len(self.families))

    def test_every_node_pulls_from_the_registry(self, stack):
        registry.check_pull(stack)

    def test_pods_see_each_others_own_addresses(self, pods):
        client, server, service = pods

        assert len(client.addresses) == len(self.families)
        assert [client.reach(each) for each in server.addresses] == client.addresses
        assert [client.reach(each) for each in service["clusterIPs"]] == client.addresses

    def test_a_pod_reaches_itself_by_its_service(self, pods):
        _, server, service = pods

        assert {server.reach(each) for each in service["clusterIPs"]}.isdisjoint(server.addresses)

    def test_full_size_packets_pass_whole(self, stack, pods):
        """TCP cannot show it: a veth carries a run of segments as one packet, whatever the MTU."""
        client, server, _ = pods
        mtu = stack.plan.facts.link_mtu - stack.plan.needs.mtu_overhead

        for family, address in zip(self.families, server.addresses, strict=True):
            client.reach(address)
            client.in_network(f"ping -c1 -W5 -Mdo -s{mtu - {4: 28, 6: 48}[family]} {address}")

        assert f" mtu {mtu} " in client.in_network("ip link show eth0")
        fragments = "nstat -asz IpFragCreates Ip6FragCreates | awk '/^Ip/ {print $2}'"
        assert [stack.on(node, fragments).split() for node in NODES] == [["0", "0"]] * 2

    def test_node_ports_and_host_ports_answer_those_who_may_ask(self, stack, pods):
        _, server, service = pods
        node_port = service["ports"][0]["nodePort"]
        doors = [(each, node_port) for node in NODES for each in addresses(stack, node)]
        doors += [(each, HOST_PORT) for each in addresses(stack, server.node)]

        def answer(door):
            with suppress(httpx2.TransportError):
                return bare(httpx2.get(f"http://{host_port(*door)}/", trust_env=False).text)

        for door in doors:
            eventually(f"{door} to answer", lambda door=door: answer(door), 60)
        with pytest.raises(KubeloftError, match=r"curl: \(28\)"):
            stack.on("control-1", f"curl -sSgm1 http://{host_port(*doors[-1])}/")

    def test_only_listed_destinations_see_a_pods_address(self, stack, pods, outsider):
        for pod in pods[:2]:
            own, node = pod.addresses, addresses(stack, pod.node)

            assert [pod.reach(each, 80) for each in outsider.spares] == own
            assert [pod.reach(each, 80) for each in outsider.addresses] == node

    def test_kube_proxy_has_its_mode_and_its_own_login(self, stack):
        data = stack.kube.get("ConfigMap", "kube-proxy", "kube-system")["data"]
        config = yaml.safe_load(data["kubeconfig.conf"])
        mode = stack.on("apps-1", "curl -sS localhost:10249/proxyMode")

        assert mode == stack.plan.spec.kube_proxy.mode
        assert config["clusters"][0]["cluster"]["server"].startswith("https://")
        assert list(config["users"][0]["user"]) == ["tokenFile"]


class Policy:
    def test_a_policy_blocks_and_allows(self, stack, pods):
        client, server, service = pods
        far, near = Pod(stack, "far", client.node), Pod(stack, "near", server.node)
        targets = [*server.addresses, *service["clusterIPs"]]

        def expect(pod, passes):
            assert pod.addresses
            for each in targets:
                what = f"{pod.name} to {'reach' if passes else 'be kept from'} {each}"
                eventually(what, lambda each=each: bool(pod.seen_by(each)) == passes, 60)

        for pod in (far, near):
            expect(pod, True)
        friends = [{"podSelector": {"matchLabels": {"name": client.name}}}]
        spec = {
            "podSelector": {"matchLabels": {"name": server.name}},
            "ingress": [{"from": friends, "ports": [{"port": PORT}]}],
        }
        head = {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy"}
        policy = yaml.safe_dump(head | {"metadata": {"name": "friends"}, "spec": spec})
        stack.kubectl("create", "-f-", stdin=policy)
        try:
            expect(far, False)
            expect(near, False)
            expect(client, True)
        finally:
            stack.kubectl("delete", "-f-", stdin=policy)
        expect(far, True)


class Reboot:
    """For the networks that rest on kubeloft's own services."""

    def test_the_network_returns_after_a_reboot(self, stack, pods, outsider):
        client, server, service = pods

        stack.lab("reboot", server.node)

        assert [client.reach(each) for each in service["clusterIPs"]] == client.addresses
        assert [server.reach(each, 80) for each in outsider.spares] == server.addresses
