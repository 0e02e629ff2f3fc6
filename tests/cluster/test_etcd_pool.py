"""One cluster with etcd on its own pool, through its life, in order."""

import base64

import pytest

from tests.support import keepsakes
from tests.support.clusters import eventually, pools

pytestmark = [pytest.mark.cluster, pytest.mark.slow]
STORED = "get /registry/secrets/kept/word"
LASTING = ("ConfigMap", "Secret", "ServiceAccount", "Deployment")


@pytest.fixture(scope="module")
def stack(stacks):
    stack = stacks(
        version="1.33.4",
        pools=pools(1, 1) | {"db": {"role": "etcd", "count": 1}},
        etcd={"snapshots": {"everyMinutes": 1, "keep": 1}},
    )
    stack.up()
    keepsakes.plant(stack)
    return stack


def copies(stack, kind):
    return stack.on("apps-1", f"find /var/lib/kubeloft -name '*-{kind}-*' -printf '%f '").split()


def test_etcd_runs_on_its_pool_alone_which_has_no_key_of_the_cluster_ca(stack):
    (pod,) = stack.kube.list("Pod", "kube-system", labels={"component": "etcd"})

    assert pod["spec"]["nodeName"] == stack.nodes["db-1"]["name"]
    assert not stack.on("db-1", "find /etc /var/lib/kubeloft -path '*/pki/ca.key'")


def test_an_upgrade_takes_a_snapshot_and_a_new_key_rewrites_secrets(stack):
    stack.first_scheduled = eventually("the timer", lambda: copies(stack, "scheduled"))[0]
    stored = keepsakes.etcdctl(stack, "db-1", STORED)
    assert "k8s:enc:secretbox:v1:key1:" in stored
    assert "swordfish" not in stored
    stack.before = keepsakes.seen(stack, LASTING)

    stack.config |= {"version": "1.34.3", "apiServer": {"encryptionKey": 2}}
    stack.up()

    (name,) = copies(stack, "upgrade")
    assert " 1.33.4 " in stack.on("apps-1", f"head -n1 /var/lib/kubeloft/copies/{name}")
    assert "k8s:enc:secretbox:v1:key2:" in keepsakes.etcdctl(stack, "db-1", STORED)
    assert keepsakes.seen(stack, LASTING) == stack.before


def test_the_timer_replaces_its_older_copies(stack):
    def replaced():
        return len(found := copies(stack, "scheduled")) == 1 and found[0] > stack.first_scheduled

    assert eventually("a newer copy alone", replaced)


def test_a_cut_snapshot_is_refused_with_nothing_stopped(stack):
    (name,) = copies(stack, "upgrade")
    cut = stack.on("apps-1", f"head -c 9999 /var/lib/kubeloft/copies/{name} | base64")
    (stack.folder / "cut").write_bytes(base64.b64decode(cut))
    stack.config["etcd"]["restore"] = "cut"
    refused = stack.preview(check=False)
    del stack.config["etcd"]["restore"]

    assert refused.status
    assert "etcd.restore: cut: it is cut short" in refused.text


def test_a_restore_in_place_undoes_later_changes_once(stack):
    stack.config["pools"]["apps"]["count"] = 2
    stack.config["etcd"]["snapshots"] = False
    stack.up()
    stack.kubectl("-n", "kept", "create", "deployment", "later", "--image=absent.invalid/none")
    revision = int(stack.node("apps-2")["metadata"]["resourceVersion"])
    kubelet = "systemctl show -P InvocationID kubelet"
    started = stack.on("apps-1", kubelet)

    (name,) = copies(stack, "upgrade")
    stack.config["etcd"]["restore"] = name
    stack.up()

    assert keepsakes.seen(stack, LASTING) == stack.before
    assert stack.ready() == {each["name"] for each in stack.nodes.values()}
    assert int(stack.node("apps-2")["metadata"]["resourceVersion"]) > revision + 10**9
    assert stack.on("apps-1", kubelet) != started
    assert stack.on("db-1", "ls /var/lib/kubeloft/etcd.before-*") == "member"
    assert "k8s:enc:secretbox:v1:key2:" in keepsakes.etcdctl(stack, "db-1", STORED)
    stack.kubeloft("check")

    stack.kubectl("-n", "kept", "create", "configmap", "newer")
    del stack.config["etcd"]["restore"]
    stack.up()
    stack.config["etcd"]["restore"] = name  # As reverting that commit would.
    stack.up()
    assert stack.kube.get("ConfigMap", "newer", "kept")


def test_expired_certificates_are_renewed_on_nodes_of_every_role(stack):
    keepsakes.expire_and_renew(stack)
    stack.kubeloft("check")
