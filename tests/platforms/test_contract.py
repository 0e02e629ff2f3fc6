"""What every platform promises, checked on the graph that it declares.

Each `<kind>/harness.py` beside this file gives `CONFIG`, `outputs` and `calls` (see
tests/support/recording.py). It may also give `SIZE` and `IMAGE`, valid values other than its
defaults, and `STACK`, top-level keys that its stacks need.
"""

import base64
import binascii
import copy
import datetime
import gzip
import json
import re
import sys
import time
from functools import cache
from importlib import import_module
from ipaddress import ip_address
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.serialization import load_ssh_private_key, load_ssh_public_key

from kubeloft import plan
from kubeloft.render import userdata
from kubeloft.spec import ClusterSpec
from kubeloft.toolchain import cache as toolchain_cache
from tests.support.recording import COMMAND, SEED, leaves, record, stack

CONTROL = {"role": "control-plane", "count": 3}
POOLS = {"control": CONTROL, "apps": {"count": 2}}
REGISTRY = {"sizeGb": 50, "node": "apps-1"}


class Subject:
    """A platform with one choice of its settings."""

    def __init__(self, kind, label="", **settings):
        self.harness = import_module(f"tests.platforms.{kind}.harness")
        self.platform = self.harness.CONFIG | settings
        self.id = kind + label
        self.fabric = plan.make("demo", ClusterSpec.model_validate(self.config())).fabric

    def config(self, platform=None, **keys):
        keys = {"pools": POOLS, "registry": REGISTRY} | getattr(self.harness, "STACK", {}) | keys
        return stack(self.platform | (platform or {}), **keys)

    def record(self, name="demo", calls=None, **keys):
        calls = calls or self.harness.calls
        return record(self.config(**keys), calls=calls, outputs=self.harness.outputs, name=name)


def _subjects():
    for harness in sorted(Path(__file__).parent.glob("*/harness.py")):
        yield (plain := Subject(harness.parent.name))
        if "integration" in _settings(plain):
            changes = {"bastion": False, "api": "internal", "integration": True}
            yield Subject(harness.parent.name, "-private", **changes)


def _settings(subject):
    return type(ClusterSpec.model_validate(subject.config()).platform).model_fields


SUBJECTS = list(_subjects())


def on(condition=lambda subject: True):
    chosen = [pytest.param(each, id=each.id) for each in SUBJECTS if condition(each)]
    return pytest.mark.parametrize("subject", chosen)


everywhere = on()
where_machines_are_made = on(lambda subject: not subject.fabric.reuses_machines)
where_disks_persist = on(lambda subject: subject.fabric.persistent_disks)


@cache
def base(subject):
    return subject.record()


def changes(old, new):
    """The inputs that differ and are not ignored, of the resources that both graphs have."""
    before = {each.urn: dict(leaves(each.inputs)) for each in old.resources}
    found = {}
    for each in (each for each in new.resources if each.urn in before):
        was, now = before[each.urn], dict(leaves(each.inputs))
        ignored = [re.sub(r'\["?([^]"]*)"?]', r".\1", path) for path in each.ignore_changes]
        paths = {path for path in {*was, *now} if was.get(path) != now.get(path)}
        if paths := {path for path in paths if not under(path, ignored)}:
            found[each] = sorted(paths)
    return found


def under(path, parents):
    patterns = (re.escape(parent).replace(r"\*", "[^.]+") + r"(\.|$)" for parent in parents)
    return any(re.match(pattern, path) for pattern in patterns)


def assert_nothing_is_replaced(old, new):
    """Only a command may change, and then in place."""
    assert [each.urn for each in new.resources] == [each.urn for each in old.resources]
    for resource, paths in changes(old, new).items():
        assert resource.type == COMMAND, f"{resource} changes in {paths}"
        assert not any(under(path, ["triggers"]) for path in paths), resource


def assert_untouched(old, new, node_ids):
    changed = changes(old, new)
    for id in node_ids:
        was, now = old.infrastructure.machines[id], new.infrastructure.machines[id]
        assert (now.instance, now.name, now.addresses) == (was.instance, was.name, was.addresses)
        assert now.login == was.login
        machine = new.instance_of(id)
        assert machine.urn == old.instance_of(id).urn
        assert machine not in changed, changed[machine]


@everywhere
def test_every_node_has_a_machine_of_its_own(subject):
    graph = base(subject)
    machines = graph.infrastructure.machines

    assert set(machines) == {node.id for node in graph.plan.nodes}
    assert graph.infrastructure.api_address
    for trait in (lambda m: m.instance, lambda m: m.name, lambda m: m.addresses[0]):
        values = {trait(machine) for machine in machines.values()}
        assert len(values) == len(machines)
        assert all(isinstance(value, str) and value for value in values)
    for machine in machines.values():
        families = [ip_address(address).version for address in machine.addresses]
        assert families == [each.version for each in graph.plan.facts.nodes]


@everywhere
def test_of_all_that_it_returns_only_private_keys_are_secret(subject):
    graph = base(subject)
    secret = {path for path in graph.secrets if not path.startswith("objects.")}

    assert {path.rpartition(".")[2] for path in secret} == {"private_key"}
    assert {f"machines.{id}.login.private_key" for id in graph.infrastructure.machines} <= secret


@everywhere
def test_every_login_pins_a_host_key_of_its_own(subject):
    logins = [machine.login for machine in base(subject).infrastructure.machines.values()]
    logins += {login.bastion for login in logins if login.bastion}

    assert len({login.host_key for login in logins}) == len(logins)
    for login in logins:
        assert login.host
        assert login.host_key.startswith(("ssh-ed25519 ", "ecdsa-"))
        load_ssh_public_key(login.host_key.encode())
        load_ssh_private_key(login.private_key.encode(), None)


@on(lambda subject: subject.fabric.cloud)
def test_nothing_logs_in_before_the_boot_host_key_is_replaced(subject):
    graph = base(subject)
    steps = [r for r in graph.of_type(COMMAND) if r.inputs.get("create", "").endswith(" reach")]
    by_host = {json.loads(each.inputs["stdin"])["host"]: each for each in steps}

    for machine in graph.infrastructure.machines.values():
        own = by_host[machine.login.host]
        assert own.inputs["triggers"] == [machine.instance]
        assert graph.waits_for(machine.after, own)
        if bastion := machine.login.bastion:
            assert graph.waits_for(own, by_host[bastion.host])


@everywhere
def test_names_start_with_the_prefix_and_every_resource_takes_the_options(subject):
    graph = subject.record(name="other")
    parents = {each.urn: each.parent for each in graph.resources}

    for each in graph.resources:
        assert each.name.startswith("other"), each
        ancestor = each.parent
        while ancestor in parents:
            ancestor = parents[ancestor]
        assert ancestor == graph.root, each


@where_machines_are_made
@pytest.mark.parametrize(
    "pools",
    [
        pytest.param(POOLS | {"apps": {"count": 3}}, id="add a node"),
        pytest.param(POOLS | {"control": CONTROL | {"count": 5}}, id="add servers"),
        pytest.param({"aaa": {"count": 2}} | POOLS, id="add a pool"),
        pytest.param(POOLS | {"apps": {"count": 1}}, id="remove a node"),
        pytest.param(
            POOLS | {"control": {"role": "control-plane", "nodes": {"2": {}}}},
            id="remove the first server",
        ),
        pytest.param(dict(reversed(POOLS.items())), id="reorder"),
    ],
)
def test_a_change_of_membership_touches_no_other_machine(subject, pools):
    old, new = base(subject), subject.record(pools=pools)

    kept = old.infrastructure.machines.keys() & new.infrastructure.machines.keys()
    assert_untouched(old, new, kept)


def _replacements():
    for subject in (each for each in SUBJECTS if not each.fabric.reuses_machines):
        edits = {"generation": 2}
        if subject.fabric.cloud:
            edits["size"] = getattr(subject.harness, "SIZE", "larger")
            edits["image"] = getattr(subject.harness, "IMAGE", "debian-13")
        if len(zones := sorted(subject.fabric.zones)) > 1:
            edits["zone"] = zones[0]
        for key, value in edits.items():
            yield pytest.param(subject, {key: value}, id=f"{subject.id}-{key}")


@pytest.mark.parametrize(("subject", "edit"), list(_replacements()))
def test_a_changed_machine_is_a_new_resource_beside_the_old(subject, edit):
    old = base(subject)
    new = subject.record(pools=POOLS | {"control": CONTROL | {"nodes": {"2": edit}}})

    assert new.instance_of("control-2").name not in {each.name for each in old.resources}
    was, now = (graph.infrastructure.machines["control-2"] for graph in (old, new))
    assert now.instance != was.instance
    assert now.login.host_key != was.login.host_key
    assert_untouched(old, new, old.infrastructure.machines.keys() - {"control-2"})


@where_machines_are_made
def test_a_newer_image_replaces_nothing(subject):
    def newer(token, args):
        answer = copy.deepcopy(subject.harness.calls(token, args))
        if re.search("ami|image", token.rpartition(":")[2], re.IGNORECASE):
            answer |= {key: f"{answer[key]}1" for key in {"id", "imageId", "selfLink"} & {*answer}}
        return answer

    assert_nothing_is_replaced(base(subject), subject.record(calls=newer))


@on(lambda subject: "ssh_key" in _settings(subject))
def test_a_new_ssh_key_replaces_nothing(subject):
    old, new = base(subject), subject.record(platform={"sshKey": 2})

    assert_nothing_is_replaced(old, new)
    for id, machine in new.infrastructure.machines.items():
        assert machine.login.private_key != old.infrastructure.machines[id].login.private_key
        assert machine.login.host_key == old.infrastructure.machines[id].login.host_key


@on(lambda subject: subject.fabric.cloud)
def test_a_release_with_other_user_data_replaces_nothing(subject, monkeypatch):
    old = base(subject)
    monkeypatch.setattr(userdata, "HOST_KEY", "/etc/ssh/elsewhere")
    new = subject.record()

    assert new.instance_of("control-1").inputs != old.instance_of("control-1").inputs
    assert_nothing_is_replaced(old, new)


def disk_of(subject, graph):
    """The one resource, markers aside, that grows with the registry's size."""
    grown = changes(base(subject), subject.record(registry=REGISTRY | {"sizeGb": 70}))
    found = [each for each in grown if each.type != COMMAND or "create" in each.inputs]
    if not found:  # A disk that has no size, such as a folder, is known by its name.
        found = [each for each in graph.resources if each.name.endswith("-registry-disk")]
    (disk,) = found
    return graph.named(disk.name, disk.type)


@where_disks_persist
def test_the_disk_outlives_its_holder(subject):
    old = base(subject)
    new = subject.record(pools=POOLS | {"apps": {"count": 2, "nodes": {"1": {"generation": 2}}}})
    disk = disk_of(subject, new)

    assert not new.before(disk) & {new.instance_of(node.id) for node in new.plan.nodes}
    assert disk not in changes(old, new)
    was, now = (graph.infrastructure.disks["registry"] for graph in (old, new))
    assert now.id != was.id
    assert now.path.startswith("/")


@where_disks_persist
def test_the_disk_leaves_one_holder_before_it_joins_the_next(subject):
    old = base(subject)
    new = subject.record(pools=POOLS | {"apps": {"count": 2, "nodes": {"1": {"generation": 2}}}})
    disk, holder = disk_of(subject, new), new.instance_of("apps-1")
    users = [each for each in new.resources if disk.urn in each.dependencies]
    after = [*new.infrastructure.disks["registry"].after, holder]
    attachments = [each for each in users if new.waits_for(after, each)]

    assert attachments
    for each in attachments:
        # Under a new name it would be made first, whatever its options say.
        assert each.delete_before_replace, each
        assert each.urn in {resource.urn for resource in old.resources}, each


@where_disks_persist
def test_the_disk_is_kept_on_request_only(subject):
    kept = subject.record(registry=REGISTRY | {"keepDisk": True})

    assert disk_of(subject, kept).retain_on_delete
    assert not [each for each in base(subject).resources if each.retain_on_delete]


@on(lambda subject: "protect" in _settings(subject))
def test_protection_is_on_request_only(subject):
    guarded = subject.record(platform={"protect": True})

    assert [each for each in guarded.resources if each.protect]
    assert not [each for each in base(subject).resources if each.protect]


@everywhere
def test_no_input_holds_a_time_a_random_value_or_a_local_path(subject):
    first, second = base(subject), subject.record()
    today = datetime.date.today()
    local = (Path.cwd(), sys.prefix, toolchain_cache.root(), today, f"{today:%Y%m%d}")

    assert [each.inputs for each in first.resources] == [each.inputs for each in second.resources]
    for each in first.resources:
        text = json.dumps(each.inputs)
        assert not [str(mark) for mark in local if str(mark) in text], each
        numbers = map(int, re.findall(r"\b\d{10}\b", text))
        assert not [number for number in numbers if abs(number - time.time()) < 86400], each


@everywhere
def test_private_keys_are_in_secret_inputs_only(subject):
    holders = [
        (each, path)
        for each in base(subject).resources
        for path, value in leaves(each.inputs)
        if any(mark in text for text in readings(value) for mark in ("PRIVATE KEY", SEED))
    ]

    assert holders or subject.fabric.reuses_machines
    assert not [(each, path) for each, path in holders if not under(path, each.secret_inputs)]


def readings(value):
    yield str(value)
    try:
        data = base64.b64decode(str(value).encode(), validate=True)
    except binascii.Error:
        return
    yield (gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data).decode("latin-1")
