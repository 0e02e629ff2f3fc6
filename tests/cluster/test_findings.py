"""What `explain` and `status` find in a live 1 + 2 cluster, and what a run then does.

The tests run in order.
"""

import re
import tarfile

import pytest
import yaml

from kubeloft.cli.setup import prepare
from tests.support import hollow, leaks, operator
from tests.support.clusters import PROGRAM, eventually, pools
from tests.support.kills import Background
from tests.support.operator import edited, explain, resource, running, workload

pytestmark = [pytest.mark.cluster, pytest.mark.slow]
BETA = "admissionregistration.k8s.io/v1beta1"
STATIC = {"kubelet.config.cpuManagerPolicy": "static", "kubelet.config.reservedSystemCPUs": "0"}
MANIFEST = """import pulumi, pulumi_kubernetes as k8s
from kubeloft.stack import main

opts = pulumi.ResourceOptions(provider=main().provider)
k8s.yaml.v2.ConfigFile("own", file="own.yaml", skip_await=True, opts=opts)
"""


@pytest.fixture(scope="module")
def stack(stacks):
    made = stacks(version="1.34.3", pools=pools(1, 2), rollout={"drainSeconds": 10})
    prepare(made.plan)
    made.config |= {"version": "1.33.4", "apiServer": {"runtimeConfig": {BETA: True}}}
    made.up()
    made.kubectl("-nkube-system", "rollout", "status", "deployment/coredns")
    return made


def name(stack, node):
    return stack.nodes[node]["name"]


def volume(own, **more):
    spec = {"capacity": {"storage": "1Mi"}, "accessModes": ["ReadWriteOnce"], **more}
    return resource("v1", "PersistentVolume", own, spec=spec | {"hostPath": {"path": "/var/tmp/v"}})


def test_a_budget_blocks_the_drain_as_predicted(stack):
    with (
        running(stack, workload("held", name(stack, "apps-1")), operator.budget("held")),
        edited(stack, {"pools.apps.nodes.1.reboot": 1}),
    ):
        kinds, found, _ = explain(stack)
        run = stack.up(check=False)

    assert ("blocked" in kinds, found) == (True, {("budget", "default/held", True)})
    assert re.search(r"default/held-\S+ is held by the disruption budget default/held", run.text)
    assert operator.findings(stack) == ["last run: failed before it had finished on apps-1"]


def test_a_pod_that_returns_to_the_cordoned_node_is_evicted_once(stack):
    pinned = {"nodeSelector": {"kubernetes.io/hostname": name(stack, "apps-1")}}
    stubborn = workload("stubborn", tolerations=[{"operator": "Exists"}], **pinned)
    hollow.edit(stack, {"pools.apps.reboot": 1, "rollout.drainSeconds": 60})

    with running(stack, stubborn):
        found = explain(stack)[1]
        stack.up()

    assert found == set()
    audit = 'grep \'"subresource":"eviction"\' /var/log/kubernetes/audit.log | grep -c stubborn'
    assert stack.on("control-1", audit) == "1"


def test_cpu_pinning_gets_a_drain(stack):
    hollow.edit(stack, STATIC)

    kinds = explain(stack)[0]
    stack.up()

    assert "drain" in kinds
    assert '"static"' in stack.on("apps-1", "cat /var/lib/kubelet/cpu_manager_state")


def test_a_pinning_that_is_rolled_back_leaves_a_working_kubelet(stack):
    with edited(
        stack,
        {"kubelet.config.cpuManagerPolicy": "none", "kubelet.extraArgs.hairpin-mode": "bobby"},
    ):
        run = stack.up(check=False)

    assert re.search(r"were rolled back. The cause: .*bobby", run.text)
    assert '"static"' in stack.on("control-1", "cat /var/lib/kubelet/cpu_manager_state")
    stack.up()
    operator.require_well(stack)


def test_a_rolled_back_flag_shows_its_cause_and_is_no_drift(stack):
    # A preview would refuse this file, were it under `files`.
    path, head = "/etc/kubernetes/apiserver/own.yaml", "apiserver.config.k8s.io/v1beta1"
    own = {"apiVersion": head, "kind": "AuthenticationConfiguration"}
    stack.on("control-1", f"cat >{path}", yaml.safe_dump(own | {"anonymous": {"enabled": False}}))
    with edited(stack, {"apiServer.extraArgs.authentication-config": path}):
        run = stack.kubeloft("up", check=False)
        (finding,) = operator.findings(stack)

    cause, _ = run.text.splitlines()[-2:]
    assert re.match(r"kubeloft: \S+-control-1: step 'converge' failed: kube-apiserver .*401", cause)
    assert "Outputs:" not in run.text
    assert re.match(r"last run: failed on control-1, in the step 'converge': .*401", finding)
    stack.up()
    operator.require_well(stack)


def test_deleted_add_ons_are_named_and_the_advice_brings_them_back(stack):
    flannel = next(
        d for d in stack.kube.list("DaemonSet", "*") if "flannel" in d["metadata"]["name"]
    )
    own = flannel["metadata"]
    stack.kubectl("-nkube-system", "delete", "deployment/coredns", "daemonset/kube-proxy")
    stack.kubectl("-n", own["namespace"], "delete", "daemonset", own["name"])

    assert sorted(operator.findings(stack)) == sorted(
        [
            "kube-system/coredns: its Deployment is missing",
            "kube-system/kube-proxy: its DaemonSet is missing",
            f"{own['namespace']}/{own['name']}: its DaemonSet is missing",
        ]
    )
    operator.follow_advice(stack)
    operator.require_well(stack)


def test_a_webhook_with_nothing_behind_it_is_predicted_and_named_in_the_wait(stack):
    every = {
        "apiGroups": ["*"],
        "apiVersions": ["*"],
        "operations": ["*"],
        "resources": ["secrets"],
    }
    hook = {
        "name": "guard.example.com",
        "clientConfig": {"service": {"namespace": "default", "name": "gone"}},
        "rules": [every],
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    kind = "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"
    hollow.edit(stack, {"pools.apps.count": 3})

    with running(stack, resource(*kind, "guard", webhooks=[hook])):
        found = explain(stack)[1]
        with Background(stack) as run:
            assert run.reach(["create cluster-apps-3-member"])
            eventually("the webhook's name", lambda: "guard.example.com" in run.text, 15)
            stack.kubectl("delete", kind[1], "guard")
            assert run.wait(300) == 0, run.text

    assert found == {("webhook", "guard.example.com", True)}
    stack.up()


def test_a_dead_worker_is_named_at_once_and_the_others_take_the_change(stack):
    stack.lab("kill", "apps-1")
    hollow.edit(stack, {"kubelet.config.maxPods": 77})

    run = stack.up(check=False)

    named = next(
        e for e in run.events if "goes last" in e.get("diagnosticEvent", {}).get("message", "")
    )
    assert named["timestamp"] - run.events[0]["timestamp"] < 30
    assert re.search(r"apps-1: step 'prepare' failed: .*generation: 2.*`count`", run.text)
    for node in ("control-1", "apps-2", "apps-3"):
        assert "maxPods: 77" in stack.on(node, "cat /etc/kubeloft/kubelet.yaml")
    eventually("the node to be NotReady", lambda: name(stack, "apps-1") not in stack.ready())
    _, found, cluster = explain(stack)
    assert found == {("deadNode", name(stack, "apps-1"), True)}
    assert cluster["workers"] == {"before": 2, "fewest": 2, "after": 2}
    hollow.edit(stack, {"pools.apps.count": 0, "pools.apps.nodes": {"2": {}, "3": {}}})
    stack.up()
    operator.require_well(stack)


def test_a_pod_with_no_room_and_a_local_volume_are_predicted(stack):
    node = name(stack, "apps-3")
    there = {"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}
    affinity = {"required": {"nodeSelectorTerms": [{"matchExpressions": [there]}]}}
    wanted = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    claim = resource("v1", "PersistentVolumeClaim", "data", spec=wanted)
    db = workload("db", volumes=[{"name": "d", "persistentVolumeClaim": {"claimName": "data"}}])
    memory = int(stack.node("apps-3")["status"]["allocatable"]["memory"].removesuffix("Ki"))
    most = [operator.container(resources={"requests": {"memory": f"{memory * 6 // 10}Ki"}})]
    large = workload("large", containers=most)
    large["spec"]["replicas"] = 2

    with running(
        stack, volume("local", nodeAffinity=affinity), claim, db, large, workload("small", node)
    ):
        stack.kubectl("rollout", "status", "deployment/large")
        del stack.config["pools"]["apps"]["nodes"]["3"]
        kinds, found, _ = explain(stack)
        stack.up()
        stack.kubectl("rollout", "status", "deployment/small")
        waiting = stack.kube.list("Pod", "default", fields={"spec.nodeName": ""})

    assert found == {
        ("noRoom", "default/db", False),
        ("noRoom", "default/large", False),
        ("localVolume", "local", False),
    }
    assert "data-loss" in kinds
    assert sorted(each["metadata"]["labels"]["app"] for each in waiting) == ["db", "large"]


def test_serving_certificates_are_approved_for_the_stacks_own_nodes(stack):
    edits = {"kubelet.config.serverTLSBootstrap": True, "pools.control.reboot": 1}
    hollow.edit(stack, edits)

    run = stack.up()

    assert "Traceback" not in run.text
    for node in stack.nodes:
        assert stack.kubectl("get", "--raw", f"/api/v1/nodes/{name(stack, node)}/proxy/healthz")
        assert stack.on(node, "ls /var/lib/kubelet/pki/kubelet-server-current.pem")
    operator.require_well(stack)


def test_a_request_for_the_apis_name_stays_pending_and_status_shows_it(stack):
    own = name(stack, "apps-2")
    ask = f"""openssl req -new -newkey rsa:2048 -nodes -keyout /run/key 2>/dev/null \
      -subj /O=system:nodes/CN=system:node:{own} -addext subjectAltName=DNS:kubernetes"""
    spec = {
        "request": stack.on("apps-2", f"{ask} | base64 -w0"),
        "signerName": "kubernetes.io/kubelet-serving",
        "usages": ["digital signature", "server auth"],
    }
    request = resource("certificates.k8s.io/v1", "CertificateSigningRequest", "posing", spec=spec)
    as_node = (f"--as=system:node:{own}", "--as-group=system:nodes", "--validate=false")
    stack.kubectl("create", *as_node, "-f-", stdin=yaml.safe_dump(request))

    hollow.edit(stack, {"pools.apps.repair": 1})
    stack.up()

    (finding,) = eventually("the finding", lambda: operator.status(stack)["findings"])
    assert finding["finding"] == "its certificate request posing is pending"
    assert "describe csr" in finding["edit"]
    stack.kubectl("delete", "csr", "posing")


def test_a_new_kubeconfig_is_no_data_loss_for_a_manifest(stack):
    (stack.folder / "own.yaml").write_text(yaml.safe_dump(volume("kept")))
    (stack.folder / "__main__.py").write_text(MANIFEST)
    try:
        stack.up()
        with edited(stack, {"certificates.renewal": 1}):
            text = stack.kubeloft("explain").stdout
    finally:
        (stack.folder / "__main__.py").write_text(PROGRAM)

    assert "DATA IS DELETED" not in text
    assert "No persistent data is deleted" in text
    assert "own: its objects cannot be previewed" in text


def test_an_api_that_the_next_minor_removes_is_named_before_the_upgrade(stack):
    call = ("kubectl", "get", "--raw", f"/apis/{BETA}/validatingadmissionpolicies")
    stack.run(*call)
    # A sole control-plane node that has restarted takes up to a minute to run a new CoreDNS pod.
    patient = {"rollout.drainSeconds": 300}
    hollow.edit(stack, {"version": "1.34.3", "apiServer.runtimeConfig": {}} | patient)

    found = explain(stack)[1]
    stack.up()

    assert found == {("removedApi", f"{BETA} validatingadmissionpolicies", False)}
    assert "NotFound" in stack.run(*call, check=False).text


def test_another_machine_gets_a_kubeconfig_and_a_closed_pipe_no_traceback(stack):
    for each in stack.folder.glob(".kubeloft/*.kubeconfig"):
        each.unlink()

    shell = 'unset KUBECONFIG; eval "$(kubeloft env)"; kubectl get nodes -oname'
    assert len(stack.run("bash", "-c", shell).stdout.split()) == len(stack.nodes)
    assert stack.run("bash", "-c", "kubeloft explain | true").text == ""


def test_logs_and_status_work_with_the_api_down_and_hold_no_secret(stack):
    pieces = leaks.known(stack)
    spill = "cat /var/lib/kubeloft/staged/{bootstrap.conf,join.yaml} /var/lib/kubelet/pki/*.pem"
    assert leaks.found(stack.on("apps-2", f"{spill} | tee /var/log/kubeloft/spill.log"), pieces)
    stack.on(
        "control-1",
        "mv /etc/kubernetes/manifests/kube-apiserver.yaml /run; pkill -9 -x kube-apiserver",
    )

    path = stack.folder / stack.kubeloft("logs").stdout.strip()
    one = stack.kubeloft("logs", name(stack, "apps-2"), "--output=one.tgz").stdout.strip()

    with tarfile.open(path) as archive:
        texts = {each.name: archive.extractfile(each).read().decode() for each in archive}
    with tarfile.open(stack.folder / one) as archive:
        assert {each.partition("/")[0] for each in archive.getnames()} == {"apps-2"}
    for part in ("apps-2/steps/spill", "apps-2/journal/kubelet", "control-1/pods/etcd-"):
        assert any(key.startswith(part) and len(text) > 500 for key, text in texts.items())
    assert [leak for text in texts.values() for leak in leaks.found(text, pieces)] == []
    assert "Not looked at: " in stack.kubeloft("explain").stdout
    assert 'pools.control.nodes: {"1": {repair: 1}}' in operator.follow_advice(stack)
    operator.require_well(stack)
