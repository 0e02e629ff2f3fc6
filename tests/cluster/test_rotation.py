"""Clusters revoke their kubeconfig and replace every key. The tests run in order."""

import json
from base64 import b64decode
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import yaml
from cryptography import x509

from kubeloft.clients import ssh
from kubeloft.clients.kube import is_ready
from kubeloft.errors import KubeloftError
from tests.support import hollow, keepsakes, kills, operator, registry
from tests.support.client import Client, require_whole, serve
from tests.support.clusters import eventually, pools

pytestmark = [pytest.mark.cluster, pytest.mark.slow]
KUBELET_PEM = "/var/lib/kubelet/pki/kubelet-client-current.pem"


@pytest.fixture(scope="module")
def stack(stacks):
    made = stacks(pools=pools(3, 2), addons={"metricsServer": True})
    made.up()
    serve(made)
    made.kubectl("create", "secret", "generic", "old", "--from-literal=word=swordfish")
    made.tokens = [made.kubectl("create", "token", "default", "--duration=24h"), long_token(made)]
    made.snapshot = Path(made.kubeloft("etcd", "snapshot").stdout.strip())
    made.root = made.on("control-1", "cat /etc/kubernetes/super-admin.conf")
    made.on("control-1", "cp -aL /etc/kubernetes/pki /root/leaked")
    return made


def long_token(stack):
    secret = operator.resource("v1", "Secret", "long", type="kubernetes.io/service-account-token")
    secret["metadata"]["annotations"] = {"kubernetes.io/service-account.name": "default"}
    operator.apply(stack, secret)

    def filled():
        return stack.kube.get("Secret", "long", "default").get("data", {}).get("token")

    return b64decode(eventually("a token", filled)).decode()


def answer(stack, config, *arguments):
    """To a list of the nodes, by that kubeconfig's user at today's address and CAs."""
    own = yaml.safe_load(stack.outputs["kubeconfig"])
    own["users"][0]["user"] = yaml.safe_load(config)["users"][0]["user"] if config else {}
    (file := stack.folder / "other").write_text(yaml.safe_dump(own))
    run = stack.run(
        "kubectl", f"--kubeconfig={file}", *arguments, "get", "--raw=/api/v1/nodes", check=False
    )
    known = "Forbidden" if "Forbidden" in run.text else "Unauthorized"
    assert not run.status or known in run.text, run.text
    return known if run.status else "OK"


def stored(stack, secret):
    read = f"get /registry/secrets/{secret} | tr -cd '[:print:]'"
    return keepsakes.etcdctl(stack, "control-1", read)


def at(stack, stage):
    hollow.edit(stack, {"certificates.rotation": {"stage": stage}})


def pod_uids(stack):
    own = (each["metadata"] for each in stack.kube.list("Pod", "*") if is_ready(each))
    return {each["uid"] for each in own if each["ownerReferences"][0]["kind"] != "Node"}


def test_a_hardened_single_node_with_a_registry_is_rotated(own_stacks):
    """First, so that it has gone before the larger cluster is made."""
    stack = own_stacks(hardening="cis", registry=True, addons={"metricsServer": True})
    stack.up()
    stack.kubectl("create", "secret", "generic", "old", "--from-literal=word=swordfish")
    token, image = long_token(stack), registry.push(stack)

    for stage, known in (("trust", True), ("promote", True), ("distrust", False)):
        at(stack, stage)
        stack.up()
        assert (answer(stack, None, f"--token={token}") == "Forbidden") == known, stage

    assert answer(stack, None, f"--token={long_token(stack)}") == "Forbidden"
    assert "generation2-key1:" in stored(stack, "default/old")
    assert registry.run(stack, image)
    registry.check_pull(stack)
    eventually("metrics", lambda: "Mi" in stack.kubectl("top", "nodes", check=False))
    stack.kubeloft("audit")
    operator.require_well(stack)


def test_a_colleague_s_login_is_short_and_has_only_what_is_bound_to_it(stack):
    made = stack.kubeloft(
        "kubeconfig", "--user=ada", "--group=ops", "--group=dev", "--for=1h"
    ).stdout
    pem = b64decode(yaml.safe_load(made)["users"][0]["user"]["client-certificate-data"])

    left = x509.load_pem_x509_certificate(pem).not_valid_after_utc - datetime.now(UTC)
    assert timedelta(minutes=55) < left <= timedelta(hours=1)
    assert answer(stack, made) == "Forbidden"
    stack.kubectl(
        "create", "clusterrolebinding", "dev", "--clusterrole=cluster-admin", "--group=dev"
    )
    assert answer(stack, made) == "OK"


def test_raising_admin_and_the_ssh_seed_locks_out_the_old_ones_and_no_one_else(stack):
    old, login = stack.outputs["kubeconfig"], stack.login("apps-1")
    pulses = [stack.pulse(node)[:3] for node in stack.nodes]
    hollow.edit(stack, {"certificates.admin": 2, "platform.sshSeed": 2})

    stack.up()

    assert [answer(stack, each) for each in (old, stack.outputs["kubeconfig"])] == [
        "Forbidden",
        "OK",
    ]
    assert stack.on("control-2", "kubectl --kubeconfig /etc/kubernetes/admin.conf get secret old")
    assert stack.kubectl("exec", "deployment/web", "--", "echo", "in") == "in"
    with pytest.raises(KubeloftError):
        ssh.run(login, "true")
    assert [stack.pulse(node)[:3] for node in stack.nodes] == pulses


def test_trust_restarts_every_pod_and_cannot_be_left_before_it_has_finished(stack):
    before = pod_uids(stack)
    at(stack, "trust")
    kinds, _, report = operator.explain(stack)
    assert ("drain" in kinds, "must fetch it again" in report["keys"][-1]) == (True, True)

    with Client(stack) as client:
        kills.up_until(stack, ["update cluster-control-2-converge"], 2)
        at(stack, "promote")
        assert "the stage before it has not finished on" in stack.up(check=False).text
        at(stack, "trust")
        stack.up()

    client.require_available("trust")
    assert not before & pod_uids(stack)
    rotation = operator.status(stack)["rotation"]
    assert (rotation["next"], rotation["tokenSecrets"]) == ("promote", ["default/long"])


def test_promote_signs_with_the_new_keys_while_the_old_still_work(stack):
    fetched = stack.outputs["kubeconfig"]
    at(stack, "promote")

    with Client(stack) as client:
        kills.up_until(stack, ["update cluster-control-1-converge"], 3)
        stack.up()

    client.require_available("promote")
    assert stack.outputs["kubeconfig"] == fetched
    assert answer(stack, stack.root) == "OK"
    assert {answer(stack, None, f"--token={each}") for each in stack.tokens} == {"Forbidden"}
    assert "generation2-key1:" in stored(stack, "default/old")


def test_distrust_refuses_all_that_is_old(stack):
    at(stack, "distrust")

    with Client(stack) as client:
        kills.up_until(stack, [r"update cluster-apps-\d-ready"], 3)
        stack.up()

    client.require_available("distrust")
    assert answer(stack, stack.root) == "Unauthorized"
    assert {answer(stack, None, f"--token={each}") for each in stack.tokens} == {"Unauthorized"}
    assert answer(stack, None, f"--token={long_token(stack)}") == "Forbidden"
    old = "-ksm5 -o/dev/null -w%{{http_code}} -E /root/leaked/{0}.crt --key /root/leaked/{0}.key"
    targets = {
        "apiserver-etcd-client": "localhost:2379/version",
        "apiserver-kubelet-client": f"{stack.nodes['apps-1']['address']}:10250/pods",
        "front-proxy-client": "localhost:6443/api -H 'X-Remote-User: x'",
    }
    for name, url in targets.items():
        ask = f"curl {old.format(name)} https://{url} || true"
        assert stack.on("control-1", ask.replace("/root/leaked", "/etc/kubernetes/pki")) == "200"
        assert stack.on("control-1", ask) in ("000", "401"), name
    leaked = stack.on("control-1", "cat /root/leaked/{ca,front-proxy-ca}.crt").split("\n")
    published = json.dumps(stack.kube.list("ConfigMap", "*"))
    assert [line for line in leaked if line.endswith("=") and line in published] == []
    assert stack.on(
        "apps-1", f"test -L {KUBELET_PEM} && openssl x509 -noout -issuer -in {KUBELET_PEM}"
    ).endswith("kubernetes-2")
    eventually("metrics", lambda: stack.kubectl("top", "nodes", check=False).count("Mi") == 5)
    assert stack.up().steps == []
    operator.require_well(stack)


def test_new_nodes_join(stack):
    hollow.edit(stack, {"pools.apps.count": 3, "pools.control.nodes.3.generation": 2})
    stack.up()

    require_whole(stack)
    stack.kubeloft("check")


def test_a_snapshot_from_before_it_all_restores_and_revives_no_old_login(stack):
    stack.kubectl("delete", "secret", "old")
    stack.config["etcd"] = {"restore": str(stack.snapshot)}
    stack.up()

    assert b64decode(stack.kube.get("Secret", "old", "default")["data"]["word"]) == b"swordfish"
    subjects = stack.kube.get("ClusterRoleBinding", "kubeadm:cluster-admins")["subjects"]
    assert {each["name"] for each in subjects} & {
        "kubeadm:cluster-admins",
        "kubeloft:admins:2",
    } == {"kubeloft:admins:2"}
    assert answer(stack, stack.root) == "Unauthorized"
    assert answer(stack, None, f"--token={long_token(stack)}") == "Forbidden"
    require_whole(stack)
