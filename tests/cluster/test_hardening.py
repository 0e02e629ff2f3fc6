"""`kubeloft audit` and `hardening: cis` on a live cluster. The tests run in order."""

import json
import sys

import pytest

from kubeloft.clients.kube import SYSTEM
from kubeloft.features.hardening.addresses import RECORD
from tests.support import hollow, operator
from tests.support.clusters import eventually, pools
from tests.support.operator import bare_pod, container, running

pytestmark = [pytest.mark.cluster, pytest.mark.slow]
DEFAULT = {"1.1.12", "1.2.5", "1.2.15", "1.2.18", "1.2.30", "1.3.2", "1.4.1", "4.1.1", "4.1.9"}
SERVING = "/var/lib/kubelet/pki/kubelet-server-current.pem"


@pytest.fixture(scope="module")
def stack(stacks):
    made = stacks(version="1.33.4", pools=pools(1, 1), addons={"metricsServer": True})
    made.up()
    return made


def audit(stack):
    """Each failure, as its number, its node and the key that mends it."""
    run = stack.kubeloft("audit", "--format=json", check=False)
    assert run.stdout, run.text
    checks = json.loads(run.stdout)["checks"]
    failures = [(each["number"], failure) for each in checks for failure in each["failures"]]
    print(f"audit: {run.seconds:.1f} s, {failures}", file=sys.stderr)
    assert run.status == bool(failures)
    assert all(each["nodes"] for each in checks)
    return {(number, each["node"], each["mend"]) for number, each in failures}


def anonymous(stack, path):
    url = f"https://{stack.nodes['control-1']['address']}:6443{path}"
    return stack.on("apps-1", f"curl -ks -o /dev/null -w '%{{http_code}}' {url}")


def require_logs_and_metrics(stack):
    for node, own in stack.nodes.items():
        pod = bare_pod(own["name"], own["name"])
        pod["spec"] |= {"terminationGracePeriodSeconds": 0}
        pod["spec"]["containers"] = [container(["sh", "-c", f"echo {node}; sleep 999"])]
        with running(stack, pod):
            assert stack.kubectl("logs", own["name"]) == node

    def measured():
        rows = stack.kubectl("top", "nodes", "--no-headers").splitlines()
        return len(rows) == len(stack.nodes) and "unknown" not in "".join(rows)

    eventually("each node's metrics", measured)


def test_a_default_cluster_fails_and_hardening_is_the_key_for_each_failure(stack):
    failures = audit(stack)

    assert {number for number, _, _ in failures} == DEFAULT
    assert {mend for _, _, mend in failures} == {"hardening: cis"}
    assert anonymous(stack, "/version") == "200"


def test_hardening_is_turned_on_in_a_live_cluster(stack):
    stack.config["hardening"] = "cis"
    operator.explain(stack)

    stack.up()

    assert audit(stack) == set()
    assert [anonymous(stack, each) for each in ("/readyz", "/version")] == ["200", "401"]
    pod = bare_pod("root", stack.nodes["apps-1"]["name"])
    pod["spec"]["hostPID"] = True
    refused = stack.run("kubectl", "create", "-f-", stdin=json.dumps(pod), check=False)
    assert 'violates PodSecurity "baseline:latest"' in refused.text
    operator.require_well(stack)


def test_a_renewal_between_runs_is_approved(stack):
    before = stack.on("apps-1", f"readlink {SERVING}")

    stack.on("apps-1", f"rm {SERVING}; systemctl restart kubelet")

    assert (
        eventually("a new one", lambda: stack.on("apps-1", f"readlink {SERVING} || true"), 40)
        != before
    )


def test_hand_edits_are_noticed_and_a_repair_with_an_upgrade_undoes_them(stack):
    manifests = "/etc/kubernetes/manifests"
    stack.on("apps-1", "chmod 644 /etc/kubernetes/kubelet.conf")
    stack.on("control-1", f"chmod 644 {manifests}/kube-apiserver.yaml")
    stack.on(
        "control-1", f"sed -i s/profiling=false/profiling=true/ {manifests}/kube-scheduler.yaml"
    )
    edits = [("4.1.5", "apps-1"), ("1.1.1", "control-1"), ("1.4.1", "control-1")]

    eventually("the edits", lambda: audit(stack) == {(*each, "repair") for each in edits}, 60)

    hollow.edit(stack, {"version": "1.34.3", "pools.control.repair": 1, "pools.apps.repair": 1})
    stack.up()
    assert {stack.node(each)["status"]["nodeInfo"]["kubeletVersion"] for each in stack.nodes} == {
        "v1.34.3"
    }
    assert audit(stack) == set()


def test_a_worker_and_a_control_plane_node_are_replaced(stack):
    before = stack.ready()
    hollow.edit(stack, {"pools.control.generation": 2, "pools.apps.generation": 2})
    operator.explain(stack)

    stack.up()

    assert len(stack.ready() - before) == 2
    assert audit(stack) == set()
    require_logs_and_metrics(stack)
    operator.require_well(stack)

    def recorded():
        names = (each["metadata"]["name"] for each in stack.kube.list("ConfigMap", SYSTEM))
        return {each.removeprefix(RECORD) for each in names if each.startswith(RECORD)}

    eventually("the old nodes' records to go", lambda: recorded() == stack.ready())


def test_hardening_is_turned_off(stack):
    del stack.config["hardening"]

    stack.up()

    assert anonymous(stack, "/version") == "200"
    assert ("1.2.5", "control-1", "hardening: cis") in audit(stack)
    assert stack.on("control-1", "systemctl is-active kubeloft-approve || true") == "inactive"
    for own in stack.nodes.values():
        assert stack.kube.kubelet_refusal(own["name"]) is None


def test_a_node_that_does_not_answer_fails(stack):
    stack.lab("kill", "apps-1")

    run = stack.kubeloft("audit", check=False)

    print(run.stdout, file=sys.stderr)
    assert run.status == 1
    assert "apps-1 did not answer" in run.stdout
    assert "4.2.1   fail" in run.stdout
