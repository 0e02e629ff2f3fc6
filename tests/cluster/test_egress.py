"""Only the control-plane machines have a link to the outside host's far address."""

import sys

import pytest

from kubeloft import lab, versions
from kubeloft.toolchain import supply
from tests.support import outside
from tests.support.clusters import eventually, pools

pytestmark = [pytest.mark.cluster, pytest.mark.slow]
LISTED, UNLISTED, WORKER = 5000, 5001, "apps-1"
ECHO = """
import socket, sys
server = socket.create_server(("", int(sys.argv[1])))
while True:
    with server.accept()[0] as client:
        client.sendall(client.getpeername()[0].encode())
"""


@pytest.fixture(scope="module")
def host(stacks):
    """The nodes' binaries and images come from the far address too."""
    stack = stacks(program=outside.PROGRAM, pools=pools(3, 1), egress=True)
    with outside.Outside(stack, second=True) as host:
        bundle, url = supply.lab_bundle(stack.plan.artifacts), f"http://{host.far}:9001"
        host.serve(bundle.folder, 9001)
        for port in (LISTED, UNLISTED):
            host.start(port, sys.executable, "-c", ECHO, port)
        checksums = {
            each.id: bundle.checksums()[each.id] for each in stack.plan.artifacts.downloads
        }
        stack.config["mirrors"] = {"*": url}
        stack.config["downloads"] = {"mirror": f"{url}/files", "checksums": checksums}
        stack.up()
        yield host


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


def test_a_worker_with_no_default_route_gets_out_and_reaches_services(host):
    stack = host.stack
    stack.on(WORKER, "ip route delete default")

    assert seen(host) in far_addresses(host)
    assert seen(host, UNLISTED) == ""
    assert stack.on(WORKER, f"curl -sk -m9 https://{stack.plan.facts.services[0][1]}/livez") == "ok"


def test_it_survives_a_reboot_and_the_loss_of_a_control_plane_node(host):
    stack, gateways = host.stack, far_addresses(host)
    stack.lab("reboot", WORKER)
    lost = eventually("egress after a reboot", lambda: seen(host), 60)

    stack.lab("kill", gateways[lost])
    assert eventually("another gateway", lambda: seen(host), 60) in gateways.keys() - {lost}

    stack.lab("start", gateways[lost])
    rules = "nft list table ip kubeloft-egress 2>/dev/null || true"
    eventually("its rules", lambda: "masquerade" in stack.on(gateways[lost], rules), 60)
    ready = "curl -sk -m5 https://localhost:6443/readyz || true"
    eventually("its API server", lambda: stack.on(gateways[lost], ready) == "ok", 240)


def test_a_given_address_is_the_source_wherever_it_is_held(host):
    stack, given = host.stack, str(host.range[200])
    before = stack.pulse(WORKER)[:3]
    stack.on("control-2", f"ip address add {given}/24 dev eth1")
    stack.config["egress"] = {"ports": [UNLISTED, 9001], "addresses": given}
    stack.up()

    assert eventually("the new port", lambda: seen(host, UNLISTED), 60) == given
    assert seen(host, LISTED) == ""
    assert stack.pulse(WORKER)[:3] == before

    stack.on("control-2", f"ip address delete {given}/24 dev eth1")
    stack.on("control-3", f"ip address add {given}/24 dev eth1")
    assert eventually("the address to move", lambda: seen(host, UNLISTED), 90) == given


def test_removed_it_leaves_nothing(host):
    stack = host.stack
    for key in ("egress", "mirrors", "downloads"):
        del stack.config[key]
    stack.up()

    assert seen(host, UNLISTED) == ""
    traces = (
        "nft list tables; ip rule; ip route show table all; ls /etc/kubeloft /etc/systemd/system"
    )
    for node in stack.nodes:
        assert not stack.on(
            node, f"({traces}) | grep -E 'egress|(lookup|table) 5100|^30000' || true"
        )
