"""A control plane of one is replaced, grown, renamed and shrunk under a client, in that order."""

import pytest

from tests.support.client import Client, require_whole, serve
from tests.support.clusters import pools

pytestmark = [pytest.mark.cluster, pytest.mark.slow]


@pytest.fixture(scope="module")
def stack(stacks):
    made = stacks(pools=pools(1, 1))
    made.up()
    serve(made)
    made.kubectl("create", "configmap", "kept", "--from-literal=since=day one")
    return made


def apply(stack, what, **edited):
    stack.config["pools"] = edited
    with Client(stack) as client:
        stack.up()
    client.require_available(what)
    require_whole(stack)
    assert stack.kube.get("ConfigMap", "kept", "default")["data"] == {"since": "day one"}


def test_the_sole_control_plane_node_and_the_worker_pool_are_replaced(stack):
    old = stack.nodes
    edited = {name: pool | {"generation": 2} for name, pool in pools(1, 1).items()}

    apply(stack, "replacing every node", **edited)

    assert [node for node in old if old[node] == stack.nodes[node]] == []


@pytest.mark.parametrize("count", [3, 5])
def test_the_control_plane_grows_with_no_other_node_touched(stack, count):
    control, before = stack.config["pools"]["control"], stack.pulse("control-1")[:3]

    edited = stack.config["pools"] | {"control": control | {"count": count}}
    apply(stack, f"growing to {count}", **edited)

    assert stack.pulse("control-1")[:3] == before


def test_it_shrinks_to_one_in_a_pool_of_another_name(stack):
    main = {"role": "control-plane", "count": 1, "labels": {"a": "b"}, "taints": ["c=d:NoSchedule"]}

    apply(stack, "shrinking from 5 to 1", main=main, apps=stack.config["pools"]["apps"])

    assert sorted(stack.nodes) == ["apps-1", "main-1"]


def test_labels_and_taints_follow_the_stack_and_leave_those_of_others(stack):
    name, before = stack.nodes["main-1"]["name"], stack.pulse("main-1")[:3]
    stack.kubectl("label", "node", name, "theirs=1")
    stack.kubectl("taint", "node", name, "theirs:PreferNoSchedule", "--overwrite")
    stack.config["pools"]["main"] |= {"labels": {"e": "f"}, "taints": []}
    stack.config["controlPlane"] = {"schedulable": True}

    stack.up()

    node = stack.node("main-1")
    assert [node["metadata"]["labels"].get(key) for key in ("a", "e", "theirs")] == [None, "f", "1"]
    assert node["spec"]["taints"] == [{"key": "theirs", "effect": "PreferNoSchedule"}]
    assert stack.pulse("main-1")[:3] == before
