"""One 3 + 2 cluster is replaced, upgraded and reconfigured under a client. They run in order."""

import json
import re

import pytest

from tests.support.client import Client, deploy, require_whole, serve
from tests.support.clusters import eventually, pools

pytestmark = [pytest.mark.cluster, pytest.mark.slow]
SERVERS = ["control-1", "control-2", "control-3"]
SETTINGS = {
    "apiServer": {
        "extraSans": ["api.corp.test"],
        "extraArgs": {"profiling": False, "audit-log-maxage": 7},
        "runtimeConfig": {"autoscaling/v1": False},
        "oidc": {"issuerUrl": "https://127.0.0.1:1", "clientId": "kubeloft", "prefix": "sso:"},
        "encryptionKey": 2,
    },
    "controllerManager": {"extraArgs": {"terminated-pod-gc-threshold": 77}},
    "scheduler": {"extraArgs": {"profiling": False}},
    "etcd": {"extraArgs": {"snapshot-count": 444}},
    "featureGates": {"ImageVolume": True},
    "kubelet": {
        "config": {"cpuCFSQuota": False, "systemReserved": {"memory": "77Mi"}},
        "systemd": {"TimeoutStopSec": 77},
    },
    "containerd": {
        "config": {
            "plugins": {"io.containerd.cri.v1.runtime": {"max_container_log_line_size": 7777}}
        }
    },
}
ETCDCTL = (
    "cd /etc/kubernetes/pki/etcd; "
    "etcdctl --cacert ca.crt --cert healthcheck-client.crt --key healthcheck-client.key"
)


@pytest.fixture(scope="module")
def stack(stacks):
    made = stacks(
        version="1.33.4",
        pools=pools(3, 2),
        addons={"metricsServer": True},
        controlPlane={"pinDns": True, "adminGroup": "operators"},
    )
    made.up()
    serve(made)
    made.kubectl("create", "secret", "generic", "old", "--from-literal=word=swordfish")
    return made


def stored_secret(stack):
    return stack.on(
        "control-1", f"{ETCDCTL} get /registry/secrets/default/old | tr -cd '[:print:]'"
    )


def flags(stack, component):
    """The command lines that run, whatever the manifests say."""
    script = f"cat /proc/$(pidof {component})/cmdline | tr '\\0' '\\n'"
    return [set(stack.on(node, script).splitlines()) for node in SERVERS]


def kubelet_config(stack, node):
    path = f"/api/v1/nodes/{stack.nodes[node]['name']}/proxy/configz"
    return json.loads(stack.kubectl("get", "--raw", path))["kubeletconfig"]


def test_secrets_are_encrypted_access_is_audited_and_side_ports_are_on_loopback(stack):
    assert "k8s:enc:secretbox:v1:key1:" in stored_secret(stack)
    assert "swordfish" not in stored_secret(stack)
    search = """grep -h '"name":"old"' /var/log/kubernetes/audit.log || true"""
    logged = "\n".join(stack.on(node, search) for node in SERVERS)
    assert '"username":"kubeloft:admin"' in logged
    assert "c3dvcmRmaXNo" not in logged
    listening = stack.on("control-1", "ss -Hltn | awk '{print $4}'").split()
    outward = {int(each.rpartition(":")[2]) for each in listening if not each.startswith("127.")}
    assert outward == {22, 2379, 2380, 6443, 10250}


def test_a_group_may_use_admin_conf_and_dns_stays_on_the_control_plane(stack):
    assert stack.on("control-2", "stat -c '%a %G' /etc/kubernetes/admin.conf") == "640 operators"
    stack.on("control-2", "id ann || { useradd -mG operators ann; useradd -m bob; }")
    ask = "runuser -l {} -c 'kubectl auth can-i delete nodes -A; echo \"[$KUBECONFIG]\"' 2>&1"
    assert stack.on("control-2", ask.format("ann")).endswith("yes\n[/etc/kubernetes/admin.conf]")
    assert stack.on("control-2", ask.format("bob")).endswith("[]")
    pods = stack.kube.list("Pod", "kube-system", labels={"k8s-app": "kube-dns"})
    assert all("-control-" in pod["spec"]["nodeName"] for pod in pods)
    # One that shared a node with the other may still be stopping.
    assert sum("deletionTimestamp" not in pod["metadata"] for pod in pods) == 2


def test_all_control_plane_nodes_are_replaced_in_one_run(stack):
    old, pulses = stack.nodes, [stack.pulse(node)[:3] for node in ("apps-1", "apps-2")]
    stack.config["pools"]["control"]["generation"] = 2

    with Client(stack) as client:
        stack.up()

    client.require_available("replacing three control-plane nodes")
    require_whole(stack)
    assert [node for node in old if old[node] != stack.nodes[node]] == SERVERS
    assert [stack.pulse(node)[:3] for node in ("apps-1", "apps-2")] == pulses


def test_the_first_control_plane_node_is_killed_and_replaced(stack):
    stack.config["pools"]["control"]["nodes"] = {"1": {"generation": 2}}

    with Client(stack) as client:
        stack.lab("kill", "control-1")
        stack.up()

    client.require_available("replacing a dead control-plane node")
    require_whole(stack)


def test_kubectl_top_shows_every_node_and_the_pods(stack):
    def measured(kind):
        return stack.kubectl("top", kind, "--no-headers", check=False).count("Mi")

    eventually("figures of five nodes", lambda: measured("nodes") == 5, 180)
    eventually("figures of two pods", lambda: measured("pods") == 2, 180)


def test_a_blocked_upgrade_names_the_budget_refuses_to_go_back_and_then_finishes(stack):
    deploy(stack, "held", replicas=1, node=stack.nodes["apps-2"]["name"])
    stack.config |= SETTINGS | {"version": "1.34.3", "rollout": {"drainSeconds": 45}}

    with Client(stack) as client:
        blocked = stack.up(check=False)
        assert "default/held-" in blocked.text, blocked.text
        assert "is held by the disruption budget default/held" in blocked.text
        assert not stack.node("apps-2")["spec"].get("unschedulable")

        stack.config["version"] = "1.33.4"
        refused = stack.up(check=False)
        stack.config["version"] = "1.34.3"
        assert 'cannot be downgraded from 1.34.3; set it to "1.34.3"' in refused.text, refused.text
        assert not any(name.endswith("-prepare") for _, name in refused.steps)

        stack.kubectl("delete", "deployment,poddisruptionbudget", "held")
        stack.config["pools"]["apps"]["count"] = 3
        stack.up()

    client.require_available("upgrading from 1.33 to 1.34")
    require_whole(stack)


def test_every_node_has_the_new_version_and_settings_the_added_one_too(stack):
    for node in stack.nodes:
        assert stack.node(node)["status"]["nodeInfo"]["kubeletVersion"] == "v1.34.3"
    for node in ("control-1", "apps-1", "apps-3"):
        config = kubelet_config(stack, node)
        assert (config["cpuCFSQuota"], config["systemReserved"]) == (False, {"memory": "77Mi"})
        assert config["featureGates"]["ImageVolume"]
        assert stack.on(node, "systemctl show -P TimeoutStopUSec kubelet") == "1min 17s"
        assert stack.on(node, "crictl info | grep -c 'LogLineSize\": 7777'") == "1"
    for component, wanted in {
        "kube-apiserver": {
            "--profiling=false",
            "--audit-log-maxage=7",
            "--oidc-groups-prefix=sso:",
        },
        "kube-controller-manager": {"--terminated-pod-gc-threshold=77"},
        "kube-scheduler": {"--profiling=false", "--feature-gates=ImageVolume=true"},
        "etcd": {"--snapshot-count=444"},
    }.items():
        assert [wanted - found for found in flags(stack, component)] == [set()] * 3
    assert stack.kubectl("--tls-server-name=api.corp.test", "get", "--raw=/readyz") == "ok"
    assert "autoscaling/v1" not in stack.kubectl("api-versions", check=False).split()
    assert "k8s:enc:secretbox:v1:key2:" in stored_secret(stack)
    stack.kubectl("-nkube-system", "rollout", "status", "daemonset/kube-proxy", "--timeout=2m")
    images = stack.kubectl("-nkube-system", "get", "pods", "-ojsonpath={..containers[*].image}")
    assert "v1.33" not in images
    assert "coredns:v1.12.1" in images


@pytest.mark.parametrize(
    ("component", "flag", "cause"),
    [
        ("apiServer", "audit-log-format", "kube-apiserver failed with the new settings, and this"),
        (
            "kubelet",
            "hairpin-mode",
            "left the kubelet or containerd unhealthy, and were rolled back",
        ),
    ],
)
def test_a_bad_flag_is_rolled_back_and_its_revert_ends_clean(stack, component, flag, cause):
    good = stack.config.get(component, {})
    others = {node: stack.pulse(node)[:3] for node in ("apps-1", "apps-2")}

    with Client(stack) as client:
        stack.config[component] = good | {"extraArgs": {flag: "no-such-value"}}
        failed = stack.up(check=False)
        stack.config[component] = good
        assert cause in failed.text, failed.text
        assert re.search("The cause: .*no-such-value", failed.text), failed.text
        assert "Traceback" not in failed.text
        require_whole(stack)
        assert not any(f"--{flag}=no-such-value" in each for each in flags(stack, "kube-apiserver"))
        stack.up()

    client.require_available(f"a bad flag in {component}")
    require_whole(stack)
    assert {node: stack.pulse(node)[:3] for node in others} == others
    assert stack.preview().steps == []


def test_a_replacement_that_a_budget_blocked_is_reverted(stack):
    old = stack.nodes["apps-1"]
    deploy(stack, "held", replicas=1, node=old["name"])
    stack.config["pools"]["apps"]["nodes"] = {"1": {"generation": 2}}

    with Client(stack) as client:
        blocked = stack.up(check=False)
        del stack.config["pools"]["apps"]["nodes"]
        assert "is held by the disruption budget default/held" in blocked.text, blocked.text
        stack.up()

    stack.kubectl("delete", "deployment,poddisruptionbudget", "held")
    client.require_available("reverting a replacement")
    require_whole(stack)
    assert stack.nodes["apps-1"] == old


def test_all_nodes_reboot_in_turn_and_a_cordon_of_the_users_stays(stack):
    before, cordoned = {n: stack.pulse(n) for n in stack.nodes}, stack.nodes["apps-2"]["name"]
    stack.kubectl("cordon", cordoned)
    del stack.config["rollout"]
    for pool in stack.config["pools"].values():
        pool["reboot"] = 1

    with Client(stack) as client:
        stack.up()

    client.require_available("rebooting every node")
    assert stack.node("apps-2")["spec"]["unschedulable"]
    stack.kubectl("uncordon", cordoned)
    require_whole(stack)
    assert [node for node in before if set(before[node]) & set(stack.pulse(node))] == []


def test_the_edit_that_removes_a_node_can_force_its_drain(stack):
    deploy(stack, "held", replicas=1, node=stack.nodes["apps-3"]["name"])
    stack.config["pools"]["apps"]["count"] = 2
    stack.config["rollout"] = {"forceDrain": True, "drainSeconds": 5}

    stack.up()

    require_whole(stack)
