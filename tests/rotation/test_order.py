"""The order of the stages, on the real engine and the whole graph. The tests run in order."""

import pytest

from tests.support import hollow
from tests.support.clusters import pools
from tests.support.operator import edited

pytestmark = [pytest.mark.engine, pytest.mark.slow]
KEY = "certificates.rotation"


@pytest.fixture(scope="module")
def stack(stacks):
    return hollow.stack(stacks, pools=pools(1, 1))


def refusal(stack, edits):
    with edited(stack, edits):
        run = stack.preview(check=False)
    assert run.status
    assert "Traceback" not in run.text
    return run.text


def apply(stack, edits):
    hollow.edit(stack, edits)
    (cluster,) = hollow.explain(stack)["clusters"]
    steps = stack.pulumi("up").steps
    assert [name for op, name in steps if "replace" in op and name != "cluster-admin"] == []
    return " ".join(cluster["keys"]), [each["drained"] for each in cluster["nodes"]]


@pytest.mark.parametrize(
    ("edits", "cause"),
    [
        ({KEY: "promote"}, "it skips a stage; apply {generation: 2, stage: trust} first"),
        ({KEY: {"generation": 3, "stage": "trust"}}, "it skips a stage"),
        ({KEY: "trust", "version": "1.35"}, "comes with an upgrade"),
        ({KEY: "trust", "pools.apps.count": 2}, "comes with a change of nodes"),
        ({KEY: "trust", "pools.control.generation": 2}, "comes with a change of nodes"),
        ({"platform.sshSeed": 2, "pools.control.generation": 2}, "comes with a change of nodes"),
    ],
)
def test_a_first_stage_is_trust_and_comes_alone(stack, edits, cause):
    assert cause in refusal(stack, edits)


def test_trust_can_be_taken_back(stack):
    first = stack.run("pulumi", "stack", "output", "--show-secrets", "kubeconfig").stdout
    said, drained = apply(stack, {KEY: "trust"})
    assert ("fetch it again before `promote`" in said, drained) == (True, [True, True])

    said, drained = apply(stack, {KEY: None})

    assert ("generation 1 is trusted" in said, drained) == (True, [True, True])
    last = stack.run("pulumi", "stack", "output", "--show-secrets", "kubeconfig").stdout
    assert [each for each in last.splitlines() if "authority" in each and each in first]


def test_a_promote_that_failed_must_finish_but_a_dead_node_may_be_replaced(stack):
    apply(stack, {KEY: "trust"})
    (stack.folder / "fail-ready").touch()
    hollow.edit(stack, {KEY: "promote"})
    assert stack.pulumi("up", check=False).status
    (stack.folder / "fail-ready").unlink()

    assert "no run has finished {generation: 2, stage: promote}" in refusal(
        stack, {KEY: "distrust"}
    )
    assert "set that again" in refusal(stack, {KEY: "trust"})
    assert "set that again" in refusal(stack, {KEY: None})
    assert "comes with an upgrade" in refusal(stack, {"version": "1.35"})
    hollow.edit(stack, {"pools.apps.generation": 2})
    stack.pulumi("up")


def test_distrust_stays_in_the_file_and_a_second_up_changes_nothing(stack):
    said, _ = apply(stack, {KEY: "distrust"})

    assert "generation 1 are refused" in said
    assert "set that again" in refusal(stack, {KEY: None})
    assert stack.preview().steps == []


def test_neither_counter_can_fall(stack):
    said, drained = apply(stack, {"certificates.admin": 2, "platform.sshSeed": 2})

    assert ("is revoked" in said, drained) == (True, [False, False])
    assert "their rights back" in refusal(stack, {"certificates.admin": 1})
    assert "would lose the machines' keys" in refusal(stack, {"platform.sshSeed": 1})


def test_a_later_worker_changes_no_other_resource(stack):
    with edited(stack, {"pools.apps.count": 2}):
        steps = stack.preview().steps

    assert {name.rpartition("-")[0][:14] for _, name in steps} == {"cluster-apps-2"}
