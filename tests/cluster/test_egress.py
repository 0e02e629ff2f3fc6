"""A cluster's only way to its artifacts is a proxy, to which only the control plane has a link."""

import sys
from collections import Counter
from urllib.parse import urlsplit

import pytest

from kubeloft import lab, versions
from kubeloft.toolchain import supply
from tests.support import outside, squid
from tests.support.clusters import eventually, pools

pytestmark = [pytest.mark.cluster, pytest.mark.slow]
LISTED, UNLISTED, WORKER = 5000, 5001, "apps-1"
FILES = "http://mirror.test/files/"
ECHO = """
import socket, sys
server = socket.create_server(("", int(sys.argv[1])))
while True:
    with server.accept()[0] as client:
        client.sendall(client.getpeername()[0].encode())
"""


@pytest.fixture(scope="module")
def host(stacks):
    stack = stacks(
        program=outside.PROGRAM, pools=pools(3, 1), egress={"ports": [LISTED, squid.PORT]}
    )
    with outside.Outside(stack, second=True) as host:
        bundle = supply.lab_bundle(stack.plan.artifacts)
        pem, ca = host.certificate("mirror.test")
        host.serve(bundle.folder, 80)
        host.serve(bundle.folder, 443, "--cert", pem)
        host.proxy = squid.Squid(host)
        for port in (LISTED, UNLISTED):
            host.start(port, sys.executable, "-c", ECHO, port)
        sums = {each.id: bundle.checksums()[each.id] for each in stack.plan.artifacts.downloads}
        stack.config["mirrors"] = {"*": {"url": "mirror.test", "ca": ca}}
        stack.config["downloads"] = {"mirror": FILES, "checksums": sums}
        log_in(host, "ci")
        stack.up()
        yield host


def log_in(host, user):
    url = squid.url(host.far, user)
    host.stack.config["proxy"] = {"http": url, "https": url, "noProxy": ["corp.example"]}


def workloads(stack):
    """Each node's containers, but for those that restart when they lose an election."""
    names = "^(etcd|kube-apiserver|kube-proxy|coredns|.*flannel.*)$"
    return {
        node: stack.on(node, f"crictl ps --quiet --name '{names}' | sort") for node in stack.nodes
    }


def seen(host, port=LISTED, node=WORKER, address=None):
    """The address that the outside host sees, or nothing."""
    target = f"/dev/tcp/{address or host.far}/{port}"
    return host.stack.on(node, f"timeout 3 bash -c 'cat <{target}' 2>/dev/null || true")


def far_addresses(host):
    """Each control-plane node's id, by its own address on the far link."""
    (own,) = [each for each in lab.call("list", {})["labs"] if each["lab"] == host.stack.lab_id]
    ids = {each["name"]: id for id, each in host.stack.nodes.items()}
    return {m["second"]: ids[m["name"]] for m in own["machines"] if m["role"] == "control-plane"}


def test_a_worker_reaches_a_listed_port_and_no_other(host):
    gateways = far_addresses(host)

    assert seen(host) in gateways
    assert seen(host, UNLISTED) == ""
    assert seen(host, UNLISTED, "control-1") in gateways
    assert seen(host, address=host.address) == host.stack.nodes[WORKER]["address"]


def test_so_does_a_pod(host):
    script = f"nc -w3 {host.far} {LISTED}; echo; nc -w3 {host.far} {UNLISTED} || echo refused"
    run = ("run", "out", f"--image={versions.PROBE_IMAGE}", "--restart=Never", "--")
    host.stack.kubectl(*run, "sh", "-c", f"({script}) 2>/dev/null")
    host.stack.kubectl(
        "wait", "pod/out", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=90s"
    )

    source, other = host.stack.kubectl("logs", "out").split()
    assert (source in far_addresses(host), other) == (True, "refused")


def test_it_installed_through_the_proxy_and_sent_it_nothing_of_its_own(host):
    stack, log = host.stack, host.proxy.log()
    downloads = [
        each for node in stack.plan.nodes for each in stack.plan.artifacts_of(node).downloads
    ]
    got = Counter(each.target for each in log if each[:3] == ("ci", "200", "GET"))

    assert got >= Counter(each.url.replace("https://", FILES) for each in downloads)
    assert ("ci", "200", "CONNECT", "mirror.test:443") in log
    targets = {f"//{each.target}" if each.method == "CONNECT" else each.target for each in log}
    assert {urlsplit(each).hostname for each in targets} == {"mirror.test"}
    assert not stack.on("control-1", "grep -ril _proxy /etc/kubernetes/manifests || true")
    assert "_proxy" not in stack.kubectl("-nkube-system", "get", "daemonsets", "-oyaml").lower()
    assert all(urlsplit(squid.url(host.far, "ci")).password not in run.text for run in stack.runs)


def test_a_worker_with_no_default_route_gets_out_and_reaches_services(host):
    stack = host.stack
    stack.on(WORKER, "ip route delete default")

    assert seen(host) in far_addresses(host)
    assert seen(host, UNLISTED) == ""
    assert stack.on(WORKER, f"curl -sk -m9 https://{stack.plan.facts.services[0][1]}/livez") == "ok"


def test_changes_reach_running_nodes_and_kill_no_pod(host):
    stack, before = host.stack, workloads(host.stack)
    given = [str(host.range[200]), str(host.range[201])]
    for node, address in zip(("control-2", "control-3"), given, strict=True):
        stack.on(node, f"ip address add {address}/24 dev eth1")
    stack.config["egress"] = {"ports": [UNLISTED, squid.PORT], "addresses": given}
    stack.config["mirrors"]["docker.io"] = "http://mirror.test"
    log_in(host, "next")
    stack.up()

    assert eventually("the new port", lambda: seen(host, UNLISTED), 60) in given
    assert seen(host, LISTED) == ""
    earlier = len(host.proxy.log())
    stack.on(WORKER, f"crictl pull {versions.PROBE_IMAGE}")
    asked = [each.target for each in host.proxy.log()[earlier:] if each[:2] == ("next", "200")]
    assert [url for url in asked if url.startswith("http://mirror.test/v2/library/busybox/")]
    assert workloads(stack) == before


def test_it_survives_a_reboot_and_the_loss_of_a_control_plane_node(host):
    stack = host.stack
    holders = dict(
        zip(stack.config["egress"]["addresses"], ("control-2", "control-3"), strict=True)
    )
    stack.lab("reboot", WORKER)
    lost = eventually("egress after a reboot", lambda: seen(host, UNLISTED), 60)
    (other,) = holders.keys() - {lost}

    stack.lab("kill", holders[lost])
    assert eventually("another gateway", lambda: seen(host, UNLISTED), 60) == other

    stack.lab("start", holders[lost])
    stack.on(holders[lost], f"ip address add {lost}/24 dev eth1")
    stack.on(holders[other], f"ip address delete {other}/24 dev eth1")
    eventually("the rebooted gateway", lambda: seen(host, UNLISTED) == lost, 90)
    ready = "curl -sk -m5 https://localhost:6443/readyz || true"
    eventually("its API server", lambda: stack.on(holders[lost], ready) == "ok", 240)


def test_what_is_removed_leaves_nothing(host):
    stack = host.stack
    for key in ("egress", "proxy", "mirrors", "downloads"):
        del stack.config[key]
    stack.up()

    assert seen(host, UNLISTED) == ""
    state = (
        "nft list tables; ip rule; ip route show table all; ls /etc/kubeloft /etc/systemd/system"
    )
    running = "/proc/$(systemctl show -P MainPID containerd)/environ"
    places = f"/etc /var/lib/kubeloft/staged /var/lib/kubeloft/active {running}"
    for node in stack.nodes:
        assert not stack.on(
            node, f"({state}) | grep -E 'egress|(lookup|table) 5100|^30000' || true"
        )
        assert not stack.on(node, f"grep -rlE 'mirror.test|:{squid.PORT}' {places} || true")
        assert (
            stack.on(node, "cd /etc/containerd/certs.d && find -type f") == "./_default/hosts.toml"
        )
