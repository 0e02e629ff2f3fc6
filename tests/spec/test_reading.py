"""What people type in a stack file: the same plan as the clean form, or a message."""

from ipaddress import ip_network
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from kubeloft.cli.project import Project
from kubeloft.errors import KubeloftError
from kubeloft.plan.reading import from_config
from kubeloft.spec import reference

ROOT = Path(__file__).parents[2]
CONTROL = {"role": "control-plane", "count": 1}
CLEAN = {"version": "1.34.3", "platform": {"kind": "local"}, "pools": {"control": CONTROL}}


def plan(**keys):
    return from_config("demo", CLEAN | keys)


def problems(**keys):
    with pytest.raises(KubeloftError) as refusal:
        plan(**keys)
    return refusal.value.problems


def apps(**keys):
    return {"pools": {"control": CONTROL, "apps": {"count": 1} | keys}}


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ({"version": "v1.34.3"}, {}),
        ({"version": " 1.34 "}, {}),
        ({"platform": "Local"}, {}),
        ({"cni": "flannel", "network": None, "mirrors": ""}, {}),
        ({"pools": {"control": {"role": "Control-Plane", "count": "1"}}}, {}),
        ({"network": {"pods": " 10.8.0.0/16"}}, {"network": {"pods": ["10.8.0.0/16"]}}),
        ({"network": {"dnsDomain": "Corp.Test"}}, {"network": {"dnsDomain": "corp.test"}}),
        (
            apps(taints="a=b:NoSchedule"),
            apps(taints=[{"key": "a", "value": "b", "effect": "NoSchedule"}]),
        ),
        ({"apiServer": {"extraArgs": {"v": 2}}}, {"apiServer": {"extraArgs": {"v": "2"}}}),
    ],
)
def test_a_loose_spelling_gives_the_clean_spec(typed, clean):
    assert plan(**typed).spec == plan(**clean).spec


@pytest.mark.parametrize(
    ("keys", "told"),
    [
        ({"netwrok": {}}, ["netwrok: unknown key", "`network`"]),
        ({"network": {"nodeprefix": 24}}, ["network.nodeprefix", "`nodePrefix`"]),
        (apps(lables={}), ["pools.apps.lables", "`labels`"]),
        ({"cni": {"kind": "flanel"}}, ["cni", "'flanel'", "`flannel`"]),
        ({"cni": {"kind": "flannel", "bakend": "udp"}}, ["cni.bakend", "`backend`"]),
        ({"platform": {"kind": None}}, ["platform: needs a `kind`"]),
        ({"version": "1.4"}, ["version", '"1.4"', "in quotes"]),
        ({"version": "1.32.1"}, ["version", '"1.32.1"', "1.33 to 1.37"]),
        (apps(count="two"), ["pools.apps.count", '"two"', "whole number"]),
        (apps(count=True), ["pools.apps.count", "true", "whole number"]),
        (apps(count=10**9), ["pools.apps.count", "1000000000", "500"]),
        (apps(labels={"release": 1.1}), ["pools.apps.labels.release", "1.1", "quotes"]),
        (apps(taints=["dedicated"]), ["pools.apps.taints[0]", '"dedicated"', "key=value:Effect"]),
        ({"name": "My_Cluster"}, ["name", '"My_Cluster"', "lower-case"]),
        ({"pools": {"c" * 60: CONTROL}}, ["pools.ccc", "63 characters"]),
        ({"pools": {"apps": {"count": 2}}}, ["pools", "no control-plane node"]),
        ({"pools": {"control": CONTROL | {"count": 2}}}, ["pools.control", "allowEvenMembers"]),
        ({"network": {"pods": "10.244.1.0/16"}}, ["network.pods", "host bits", "10.244.0.0/16"]),
        ({"network": {"pods": "10.96.0.0/16"}}, ["network.pods", "network.services", "default"]),
        (
            {"network": {"nodes": "192.168.56.0/24", "pods": "192.168.0.0/16"}},
            ["network.pods: 192.168.0.0/16", "network.nodes: 192.168.56.0/24"],
        ),
        ({"network": {"pods": "10.8.0.0/24"}}, ["network.pods", "nodePrefix", "holds 1 nodes"]),
        ({"network": {"dnsAddress": "10.0.0.10"}}, ["network.dnsAddress", "10.96.0.0/12"]),
        ({"network": {"dnsUpstreams": "127.0.0.53"}}, ["dnsUpstreams", "ask itself"]),
        ({"apiServer": {"extraSans": ["https://a.test"]}}, ["extraSans[0]", "no scheme"]),
    ],
)
def test_a_fault_is_named_with_its_key_its_value_and_the_way_out(keys, told):
    (problem,) = problems(**keys)

    assert [each for each in told if each not in problem] == []


def test_all_faults_come_at_once():
    found = problems(
        verison="1.34",
        pools={"control": CONTROL | {"count": 2}},
        network={"pods": "10.96.0.0/16", "nodePrefix": "wide"},
    )

    keys = ["network.nodePrefix", "network.services", "pools.control", "verison"]
    assert sorted(each.partition(":")[0] for each in found) == keys


def test_a_faulty_secret_is_not_repeated():
    mirror = {"url": "ftp://me:hunter2@a.test", "username": "me", "password": 770077}

    text = "\n".join(problems(mirrors={"docker.io": mirror}, proxy={"https": "hunter2 x"}))

    assert "password" in text
    assert "hunter2" not in text
    assert "770077" not in text


def test_a_cluster_with_no_workers_schedules_on_its_control_plane():
    assert plan().nodes[0].taints == ()
    assert [each.effect for each in plan(**apps()).nodes[0].taints] == ["NoSchedule"]


def test_other_pools_and_their_order_change_nothing_about_a_node():
    one = plan(**apps(count=2))
    other = plan(pools={"zed": {"count": 1}, "apps": {"count": 3}, "control": CONTROL})

    assert [node for node in one.nodes if node not in other.nodes] == []


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 255), st.integers(11, 20)), min_size=3, max_size=3))
def test_ranges_are_accepted_only_if_disjoint(drawn):
    ranges = [ip_network(f"10.{second}.0.0/{bits}", strict=False) for second, bits in drawn]
    keys = dict(zip(("nodes", "pods", "services"), map(str, ranges), strict=True))
    overlap = any(a.overlaps(b) for n, a in enumerate(ranges) for b in ranges[:n])

    try:
        plan(network=keys)
        found = ()
    except KubeloftError as error:
        found = error.problems

    assert any("overlaps" in each for each in found) == overlap


JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["kind", "count", "nodes", "url", "a"]), inner, max_size=2
        )
    ),
    max_leaves=4,
)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.sampled_from(sorted(plan().spec.model_dump())), JUNK)
def test_no_value_of_any_key_gives_a_traceback(key, value):
    try:
        found = plan(**{key: value}).nodes
    except KubeloftError as error:
        found = error.problems

    assert found


@pytest.mark.parametrize("stack", Project(ROOT).stacks)
def test_each_example_stack_has_a_plan(stack):
    assert Project(ROOT, stack).plan().control_plane


def test_the_reference_is_current_and_explains_every_key():
    text = (ROOT / "docs/reference.md").read_text()

    assert text == reference.markdown(), "Run: python -m kubeloft.spec.reference >docs/reference.md"
    assert [line for line in text.splitlines() if line.endswith("|  |")] == []


def test_the_readmes_stack_file_has_a_plan():
    example = (ROOT / "README.md").read_text().partition("```yaml")[2].partition("```")[0]
    config = {k.removeprefix("kubeloft:"): v for k, v in yaml.safe_load(example)["config"].items()}

    assert len(from_config("demo", config).nodes) == 5
