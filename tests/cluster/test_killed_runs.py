"""Runs of create, replace and upgrade are killed at seeded points, and must still finish."""

from random import Random

import pytest

from kubeloft.cli.setup import prepare
from tests.support.client import Client, require_whole, serve
from tests.support.clusters import pools
from tests.support.kills import up_until

pytestmark = [pytest.mark.cluster, pytest.mark.slow]

# The steps of each run, in order, with the seconds after its start within which a kill may come.
CREATE = {
    "create cluster-control-.-vm": 2,
    "create cluster-control-.-prepare": 5,
    "create cluster-founders": 1,
    "create cluster-control-.-found": 2,
    "create cluster-control-.-converge": 4,
    "create cluster-publish": 2,
    "create cluster-apps-.-join": 2,
    "create cluster-control-.-ready": 1,
    "create cluster-apps-.-ready": 0.5,
}
REPLACE = {
    "create cluster-control-1-.*-vm": 2,
    "create cluster-control-1-.*-prepare": 5,
    "create cluster-control-1-.*-member": 2,
    "create cluster-control-1-.*-join": 5,
    "create cluster-control-1-.*-converge": 4,
    "create cluster-control-1-.*-ready": 1,
    "delete cluster-control-1-member": 8,
    "delete cluster-control-1-vm": 0.1,
}
UPGRADE = {
    "update cluster-control-.*-prepare": 4,
    "update cluster-control-1-.*-converge": 12,
    "update cluster-control-2-converge": 12,
    "update cluster-control-3-converge": 12,
    "update cluster-publish": 2,
    "update cluster-control-.*-ready": 8,
    "update cluster-apps-.-ready": 6,
}


@pytest.fixture
def stack(own_stacks):
    made = own_stacks(version="1.34.3", pools=pools(3, 2))
    prepare(made.plan)
    made.config["version"] = "1.33.4"
    prepare(made.plan)
    return made


def finish(stack, steps, random, kills):
    names = list(steps)
    for index in sorted(random.sample(range(len(names)), kills)):
        # Or a later step, since an earlier run may have got past this one.
        up_until(stack, names[index:], random.uniform(0, steps[names[index]]))
    stack.up()
    require_whole(stack)


def create_replace_upgrade(stack, random, kills):
    finish(stack, CREATE, random, kills[0])
    serve(stack)
    with Client(stack) as client:
        stack.config["pools"]["control"]["nodes"] = {"1": {"generation": 2}}
        finish(stack, REPLACE, random, kills[1])
        stack.config["version"] = "1.34.3"
        finish(stack, UPGRADE, random, kills[2])
    client.require_available("killed runs")
    kubelets = {each["status"]["nodeInfo"]["kubeletVersion"] for each in stack.kube.list("Node")}
    assert kubelets == {"v1.34.3"}


@pytest.mark.parametrize("seed", range(7))
def test_the_run_after_a_killed_one_finishes(stack, seed):
    create_replace_upgrade(stack, Random(seed), (1, 1, 1))


def test_twenty_kills_in_a_row_lose_nothing(stack):
    create_replace_upgrade(stack, Random(20), (7, 7, 6))


def test_a_replacement_is_reverted_after_the_old_node_has_left(own_stacks):
    stack = own_stacks(pools=pools(3, 1))
    stack.up()
    serve(stack)
    old = stack.nodes
    stack.config["pools"]["control"]["nodes"] = {key: {"generation": 2} for key in ("1", "2")}

    with Client(stack) as client:
        up_until(stack, ["delete cluster-control-1-member"], 0)  # They leave in reverse order.
        assert stack.node("control-2") is None
        del stack.config["pools"]["control"]["nodes"]
        stack.up()

    client.require_available("reverting a replacement")
    require_whole(stack)
    assert stack.nodes == old
