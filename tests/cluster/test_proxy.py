"""A cluster whose only way to its artifacts is Squid, with a login."""

import secrets
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote, urlsplit

import pytest

from kubeloft.toolchain import supply
from tests.support import debian, outside, registry
from tests.support.clusters import pools

pytestmark = [pytest.mark.cluster, pytest.mark.slow]
PASSWORDS = {"ci": "a@b#c%d \"e'$f\\g:/h", "next": "[%s;&=?"}
SQUID = """
http_port 3128
hosts_file {0}/hosts
dns_nameservers 127.0.0.1
visible_hostname proxy.test
auth_param basic program /usr/lib/squid/basic_ncsa_auth {0}/logins
acl known proxy_auth REQUIRED
http_access allow known
http_access deny all
cache deny all
logformat short %un %>a %>Hs %rm %ru
access_log stdio:{0}/access.log short
cache_log /dev/null
pid_filename none
pinger_enable off
shutdown_lifetime 0 seconds
"""


def use(site, user):
    url = f"http://{user}:{quote(PASSWORDS[user], safe='')}@{site.address}:3128"
    site.stack.config["proxy"] = {"http": url, "https": url, "noProxy": ["corp.example"]}


def hashed(password):
    command = ["openssl", "passwd", "-apr1", "-stdin"]
    return subprocess.run(command, input=password, text=True, capture_output=True).stdout


def log(site):
    """Each request's user, source, status, method and target."""
    return [line.split() for line in site.log.read_text().splitlines()]


def containers(stack):
    return {node: stack.pulse(node)[3:] for node in stack.nodes}


@pytest.fixture(scope="module")
def site(stacks):
    """Only the proxy can resolve mirror.test, which listens on the proxy's loopback."""
    debian.require({"squid": "squid", "openssl": "openssl"})
    stack = stacks(program=outside.PROGRAM, pools=pools(1, 1), registry=True)
    with tempfile.TemporaryDirectory() as name, outside.Outside(stack) as host:
        folder, bundle = Path(name), supply.lab_bundle(stack.plan.artifacts)
        folder.chmod(0o777)  # Squid drops its privileges.
        (folder / "hosts").write_text("127.0.0.1 mirror.test\n")
        (folder / "logins").write_text("".join(f"{u}:{hashed(p)}" for u, p in PASSWORDS.items()))
        (folder / "squid.conf").write_text(SQUID.format(folder))
        pem, ca = host.certificate("mirror.test")
        host.serve(bundle.folder, 80, "--host", "127.0.0.1")
        host.serve(bundle.folder, 443, "--host", "127.0.0.1", "--cert", pem)
        host.start(
            3128, "squid", "-N", "-n", f"t{secrets.token_hex(3)}", "-f", folder / "squid.conf"
        )
        stack.config["mirrors"] = {"*": {"url": "mirror.test", "ca": ca}}
        checksums = {
            each.id: bundle.checksums()[each.id] for each in stack.plan.artifacts.downloads
        }
        stack.config["downloads"] = {"mirror": "http://mirror.test/files", "checksums": checksums}
        site = SimpleNamespace(stack=stack, address=host.address, log=folder / "access.log")
        use(site, "ci")
        stack.up()
        yield site


def test_it_installs_through_the_proxy_and_sends_it_nothing_of_its_own(site):
    stack = site.stack
    stack.kubeloft("check")
    registry.check_pull(stack)
    stack.kubectl("-nkube-system", "logs", "daemonset/kube-proxy", "--tail=1")

    for node in stack.plan.nodes:
        own = [each for each in log(site) if each[1] == stack.nodes[node.id]["address"]]
        got = {target for user, _, status, _, target in own if (user, status) == ("ci", "200")}
        wanted = stack.plan.artifacts_of(node).downloads
        assert {each.url.replace("https://", "http://mirror.test/files/") for each in wanted} <= got
        assert "mirror.test:443" in got
    targets = {each[4] if "//" in each[4] else f"//{each[4]}" for each in log(site)}
    assert {urlsplit(each).hostname for each in targets} == {"mirror.test"}
    assert not stack.on("control-1", "grep -ril _proxy /etc/kubernetes/manifests || true")
    assert "_proxy" not in stack.kubectl("-nkube-system", "get", "daemonsets", "-oyaml").lower()
    assert all(quote(PASSWORDS["ci"], safe="") not in run.text for run in stack.runs)


def test_a_changed_proxy_and_mirror_reach_running_nodes_and_kill_no_pod(site):
    stack, before = site.stack, containers(site.stack)
    use(site, "next")
    stack.config["mirrors"]["docker.io"] = "http://mirror.test"
    stack.up()

    for node, each in stack.nodes.items():
        stack.on(node, "crictl pull docker.io/library/busybox:1.37.0")
        asked = [line[4] for line in log(site) if line[:3] == ["next", each["address"], "200"]]
        assert [url for url in asked if url.startswith("http://mirror.test/v2/library/busybox/")]
    assert containers(stack) == before


def test_removed_ones_leave_no_file(site):
    stack, before = site.stack, containers(site.stack)
    for key in ("proxy", "mirrors", "downloads"):
        del stack.config[key]
    stack.up()

    running = "/proc/$(systemctl show -P MainPID containerd)/environ"
    places = f"/etc /var/lib/kubeloft/staged /var/lib/kubeloft/active {running}"
    for node in stack.nodes:
        assert not stack.on(node, f"grep -rlE 'mirror.test|{site.address}:3128' {places} || true")
        folders = stack.on(node, "ls /etc/containerd/certs.d").split()
        assert folders == ["_default", "localhost:5000"]
    assert containers(stack) == before
