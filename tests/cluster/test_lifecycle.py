"""One 3 + 2 cluster, from nothing to nothing. The tests run in order."""

import json
import socket

import httpx2
import pytest

from kubeloft.versions import PROBE_IMAGE
from tests.explain import claims, witness
from tests.support import leaks, leftovers
from tests.support.clusters import eventually, pools

pytestmark = pytest.mark.cluster
CONTROL_PLANE = ["control-1", "control-2", "control-3"]


@pytest.fixture(scope="module")
def sysctls():
    return leftovers.host_sysctls()


@pytest.fixture(scope="module")
def stack(sysctls, stacks):
    made = stacks(
        version="1.33.4",
        pools=pools(3, 2),
        network={"pods": "10.200.0.0/16", "nodePrefix": 25, "dnsDomain": "corp.test"},
        apiServer={"extraSans": ["api.corp.test"]},
    )
    made.config["pools"]["apps"] |= {"labels": {"tier": "web"}, "taints": ["a=b:PreferNoSchedule"]}
    made.up()
    return made


def names(stack):
    return {each["name"] for each in stack.nodes.values()}


def test_every_node_is_ready_as_the_stack_describes_it(stack):
    assert sorted(stack.nodes) == ["apps-1", "apps-2", *CONTROL_PLANE]
    assert stack.ready() == names(stack)
    worker = stack.node("apps-1")
    assert worker["metadata"]["labels"]["tier"] == "web"
    assert worker["spec"]["taints"] == [{"key": "a", "value": "b", "effect": "PreferNoSchedule"}]
    assert worker["spec"]["podCIDR"].startswith("10.200.")
    assert worker["spec"]["podCIDR"].endswith("/25")
    assert stack.kubectl("--tls-server-name=api.corp.test", "get", "--raw=/readyz") == "ok"
    assert (
        stack.on("apps-1", "grep -rls 'PRIVATE KEY' /etc/kubernetes /var/lib/kubeloft || :") == ""
    )


def test_coredns_is_probed_often_and_has_30_s_before_it_counts_as_down(stack):
    pod = stack.kube.get("Deployment", "coredns", "kube-system")["spec"]["template"]["spec"]
    probe = pod["containers"][0]["readinessProbe"]

    assert probe["httpGet"]["path"] == "/ready"
    assert (probe["periodSeconds"], probe["failureThreshold"]) == (2, 15)


def test_status_shows_nodes_etcd_and_certificates(stack):
    text = stack.kubeloft("status").stdout

    assert text.count(" Ready ") == 5
    assert (text.count(" healthy"), text.count(" leader ")) == (3, 1)
    assert text.count(" days") == 4


def test_ssh_carries_arguments_input_and_the_exit_status(stack):
    script = 'cat; echo "$1" "$(hostname)"; exit 3'
    command = ("sh", "-c", script, "-", "it's $HOME")

    run = stack.kubeloft("ssh", "apps-1", "--", *command, stdin="in\n", check=False)

    assert (run.status, run.stdout) == (3, f"in\nit's $HOME {stack.nodes['apps-1']['name']}\n")


def test_pods_reach_pods_a_service_by_name_a_node_port_and_a_host_port(stack):
    rows = stack.kubeloft("check").stdout.splitlines()[1:]

    assert all(row.split()[-1] == "ok" for row in rows)
    kinds = ("pod to pod", "Service by DNS", "NodePort", "hostPort")
    assert [sum(row.startswith(kind) for row in rows) for kind in kinds] == [20, 5, 5, 5]


def test_a_node_port_answers_from_outside_and_an_unplanned_port_does_not(stack):
    holder, other = stack.nodes["apps-1"], stack.nodes["apps-2"]
    serve = "echo hello >/tmp/index.html; httpd -f -p 7777 -h /tmp"
    spec = {"nodeName": holder["name"], "terminationGracePeriodSeconds": 0}
    for name, own in (("web", {}), ("bare", {"hostNetwork": True})):
        overrides = f"--overrides={json.dumps({'spec': spec | own})}"
        stack.kubectl("run", name, f"--image={PROBE_IMAGE}", overrides, "--", "sh", "-c", serve)
    stack.kubectl("create", "service", "nodeport", "web", "--tcp=7777", "--node-port=30777")
    stack.kubectl("label", "pod", "web", "app=web")
    stack.kubectl("wait", "--for=condition=Ready", "--timeout=90s", "pod/web", "pod/bare")

    def fetch(node, url):
        return stack.on(node, f"curl -sm2 {url} || echo failed $?")

    def from_outside():
        try:
            return httpx2.get(f"http://{other['address']}:30777", timeout=2, trust_env=False).text
        except httpx2.HTTPError:
            return None

    assert eventually("the NodePort", from_outside, 60) == "hello\n"
    assert fetch("apps-1", f"{holder['address']}:7777") == "hello"
    assert fetch("apps-2", f"{holder['address']}:7777") == "failed 28"
    assert fetch("apps-2", f"{stack.nodes['control-1']['address']}:2379") == "failed 28"
    with pytest.raises(TimeoutError):
        socket.create_connection((holder["address"], 7777), timeout=1)
    stack.kubectl("delete", "pod/web", "pod/bare", "service/web")


def logins(stack, node):
    """How many there have been, with the one that asks."""
    return int(stack.on(node, "journalctl --sync; journalctl -ocat -ussh | grep -c ^Accepted"))


def test_a_second_up_changes_nothing_and_logs_in_nowhere(stack):
    before = {node: logins(stack, node) for node in stack.nodes}

    assert stack.up().steps == []

    assert {node: logins(stack, node) - 1 for node in stack.nodes} == before


def test_a_worker_is_added_and_another_removed_with_no_other_node_touched(stack):
    others, leaving = [*CONTROL_PLANE, "apps-2"], stack.nodes["apps-1"]["name"]
    stack.kubectl("-nkube-system", "rollout", "status", "deployment/coredns")
    before = {node: (stack.pulse(node), logins(stack, node)) for node in others}
    stack.config["pools"]["apps"] |= {"count": 0, "nodes": {"2": {}, "3": {}}}

    steps = stack.up().steps

    assert {(op, name.rpartition("-")[0]) for op, name in steps} == {
        ("create", "cluster-apps-3"),
        ("delete", "cluster-apps-1"),
    }
    assert sorted(stack.nodes) == ["apps-2", "apps-3", *CONTROL_PLANE]
    assert stack.ready() == names(stack)
    assert stack.kube.get("Node", leaving) is None
    for node, (pulse, count) in before.items():
        assert logins(stack, node) == count + 1
        assert set(pulse) <= set(stack.pulse(node))  # It may have taken in an evicted pod.


def test_rebooted_nodes_return_by_themselves(stack):
    rebooted = ("control-1", "apps-3")
    before = {node: stack.pulse(node) for node in rebooted}

    for node in rebooted:
        stack.lab("reboot", node)

    eventually("a clean status", lambda: not stack.kubeloft("status", check=False).status, 240)
    stack.kubeloft("check")
    assert not any(set(before[node]) & set(stack.pulse(node)) for node in rebooted)


def test_a_minor_upgrade_does_what_explain_said(stack):
    claims.hold_to_its_word(stack, {"version": "1.34.3"}, "upgrade drain restart")


def test_a_bad_flag_is_rolled_back_on_the_first_node_that_explain_named(stack):
    before, report = claims.edit_and_explain(stack, {"apiServer.extraArgs.audit-log-format": "x"})
    (cluster,) = report["clusters"]
    (stage,) = cluster["stages"]
    first, *later = stage["nodes"]

    run = stack.up(check=False)

    del stack.config["apiServer"]["extraArgs"]
    after = witness.look(stack)
    assert run.status
    assert f"{first}: step 'converge' failed: kube-apiserver failed" in run.text
    assert "rolled back" in run.text
    assert [each["pods"] for each in cluster["nodes"] if each["pods"]] == [["kube-apiserver"]] * 3
    assert claims.restarted(first, before, after) - claims.LEASE_HOLDERS == {"kube-apiserver"}
    assert after.starts[first]["kube-apiserver"]
    assert len(later) == 2
    assert [n for n in names(stack) - {first} if claims.restarted(n, before, after)] == []
    assert after.evictions == before.evictions

    stack.up()
    assert witness.look(stack).starts == after.starts
    assert "DRIFT" not in stack.kubeloft("status").stdout


def test_a_control_plane_replacement_does_what_explain_said(stack):
    claims.hold_to_its_word(stack, {"pools.control.nodes.3.generation": 2}, "replace drain")

    assert stack.kubeloft("status").stdout.count(" healthy") == 3


def test_a_bad_checksum_installs_nothing_and_names_the_node_and_the_step(stack):
    (runc,) = [each.id for each in stack.plan.artifacts.downloads if each.name == "runc"]
    installed = f"stat -Lc '%i %Y' /usr/local/bin/runc; cat /opt/kubeloft/{runc}/.sha256"
    before = {node: stack.on(node, installed) for node in stack.nodes}
    stack.config["downloads"] = {"checksums": {runc: "ab" * 32}}

    run = stack.up(check=False)

    del stack.config["downloads"]
    assert run.status
    assert any(f"{name}: step 'prepare' failed" in run.text for name in names(stack))
    assert f"not {'ab' * 32}; nothing was installed" in run.text
    assert "Traceback" not in run.text
    assert {node: stack.on(node, installed) for node in stack.nodes} == before


def test_no_key_or_token_is_in_the_state_or_in_any_output(stack):
    pieces = leaks.known(stack)
    files = [each for each in (stack.folder / "state").rglob("*") if each.is_file()]
    texts = [each.read_text(errors="replace") for each in files]
    texts += [run.text for run in stack.runs]

    assert len(pieces) > 20
    assert leaks.found(stack.outputs["kubeconfig"] + stack.outputs["access"], pieces)
    revealed = stack.run("pulumi", "stack", "export", "--show-secrets").stdout
    assert any(each.startswith("H4sI") for each in leaks.found(revealed, ()))
    assert any("cluster-pki" in text for text in texts[: len(files)])
    assert [leak for text in texts for leak in leaks.found(text, pieces)] == []


def test_destroy_leaves_nothing_even_with_a_dead_node(stack, sysctls):
    lab = stack.lab_id
    kinds = {each.split()[0] for each in leftovers.inventory(lab)}
    assert kinds >= {"process", "mount", "cgroup", "link", "folder"}
    stack.lab("kill", "control-2")

    stack.destroy()

    assert leftovers.inventory(lab) == []
    assert leftovers.host_sysctls() == sysctls
