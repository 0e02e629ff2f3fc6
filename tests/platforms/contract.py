"""The subjects of the contract tests, which check what every platform promises on its graph.

Each `<kind>/harness.py` beside this file gives `CONFIG`, `outputs` and `calls` (see
tests/support/recording.py). It may also give `prints`; `prepare`, to install what it needs; `SIZE`
and `IMAGE`, valid values other than its defaults; `STACK`, top-level keys that its stacks need; and
`VARIANTS`, other settings by label.
"""

import re
from functools import cache
from importlib import import_module
from pathlib import Path

import pytest

from kubeloft import plan
from kubeloft.spec import ClusterSpec
from tests.support.recording import COMMAND, leaves, record, stack

CONTROL = {"role": "control-plane", "count": 3}
POOLS = {"control": CONTROL, "apps": {"count": 2}}
REGISTRY = {"sizeGb": 50, "node": "apps-1"}


class Subject:
    """A platform with one choice of its settings."""

    def __init__(self, kind, label="", **settings):
        self.harness = import_module(f"tests.platforms.{kind}.harness")
        self.platform = self.harness.CONFIG | settings
        self.id, self.variant = kind + label, bool(label)
        self.fabric = plan.make("demo", ClusterSpec.model_validate(self.config())).fabric

    def config(self, platform=None, **keys):
        keys = {"pools": POOLS, "registry": REGISTRY} | getattr(self.harness, "STACK", {}) | keys
        return stack(self.platform | (platform or {}), **keys)

    def record(self, name="demo", calls=None, **keys):
        getattr(self.harness, "prepare", lambda: None)()
        return record(
            self.config(**keys),
            calls=calls or self.harness.calls,
            outputs=self.harness.outputs,
            prints=getattr(self.harness, "prints", _prints),
            name=name,
        )

    @property
    def boots(self):
        """It starts machines from an image, and gives them their keys at their first boot."""
        return not (self.fabric.reuses_machines or self.fabric.shared_kernel)


def _prints(inputs):
    """A step that attaches a disk prints its path."""
    return "/dev/disk/by-id/registry" if " attach-" in inputs.get("create", "") else ""


def _subjects():
    for harness in sorted(Path(__file__).parent.glob("*/harness.py")):
        yield (plain := Subject(harness.parent.name))
        if "integration" in settings_of(plain):
            changes = {"bastion": False, "api": "internal", "integration": True}
            yield Subject(harness.parent.name, "-private", **changes)
        for label, changes in getattr(plain.harness, "VARIANTS", {}).items():
            yield Subject(harness.parent.name, f"-{label}", **changes)


def settings_of(subject):
    return type(ClusterSpec.model_validate(subject.config()).platform).model_fields


SUBJECTS = list(_subjects())


def case(subject, *values, label="", edits=True):
    """A cloud's graph takes a second or two to record, so CI checks only its unedited one."""
    marks = [pytest.mark.slow] if subject.variant or (edits and subject.fabric.cloud) else []
    return pytest.param(subject, *values, id=subject.id + label, marks=marks)


def on(condition=lambda subject: True, edits=True):
    chosen = [case(each, edits=edits) for each in SUBJECTS if condition(each)]
    return pytest.mark.parametrize("subject", chosen)


everywhere = on(edits=False)
where_machines_are_made = on(lambda subject: not subject.fabric.reuses_machines)
# A host that is reused keeps its own disk, which is no resource.
where_disks_move = on(lambda s: s.fabric.persistent_disks and not s.fabric.reuses_machines)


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
