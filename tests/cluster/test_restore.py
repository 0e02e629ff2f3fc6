"""The loss of every control-plane machine."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support import keepsakes
from tests.support.clusters import pools

pytestmark = [pytest.mark.cluster, pytest.mark.slow]


@pytest.mark.parametrize("count", [1, 3])
def test_stack_and_snapshot_bring_the_cluster_back_on_new_machines(own_stacks, count):
    stack = own_stacks(pools=pools(count, 1))
    servers = [node.id for node in stack.plan.control_plane]
    stack.up()
    keepsakes.plant(stack)
    token = stack.kubectl("-n", "kept", "create", "token", "robot")
    before, worker = keepsakes.seen(stack), stack.node("apps-1")["metadata"]["uid"]
    container = stack.on("apps-1", "crictl ps --quiet --name busybox")
    file = Path(stack.kubeloft("etcd", "snapshot").stdout.strip())
    stack.kubectl("-n", "kept", "create", "configmap", "later")

    for node in servers:
        stack.lab("remove-machine", node)
    shutil.rmtree(file.parent)  # So the worker has the only copy.
    listed = stack.kubeloft("etcd", "list").stdout.split()
    assert listed[-2:] == [file.name, stack.nodes["apps-1"]["name"]]
    stack.config["pools"]["control"]["generation"] = 2
    stack.config["etcd"] = {"restore": file.name}
    assert "Every change to the cluster since then is undone" in stack.preview().text
    stack.up()

    assert keepsakes.seen(stack) == before
    names = {each["name"] for each in stack.nodes.values()}
    assert stack.ready() == {each["metadata"]["name"] for each in stack.kube.list("Node")} == names
    assert stack.node("apps-1")["metadata"]["uid"] == worker
    assert container
    assert stack.on("apps-1", "crictl ps --quiet --name busybox") == container
    members = keepsakes.etcdctl(stack, "control-1", "member list").splitlines()
    assert {each.split(", ")[2] for each in members} == {stack.nodes[n]["name"] for n in servers}
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview"}
    review = json.dumps(review | {"spec": {"token": token}})
    assert "kept:robot" in stack.kubectl("create", "-o", "yaml", "-f", "-", stdin=review)
    stack.kubeloft("check")
    assert stack.up().steps == []
