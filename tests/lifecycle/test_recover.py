"""`kubeloft recover` after a real Pulumi is killed in the middle of a step."""

import json
import os
import signal
import subprocess
from contextlib import suppress

import pytest

from kubeloft.cli.recover import _describe
from tests.support.clusters import eventually

PROGRAM = """
import pulumi
from pulumi_command import local

first = local.Command("first", create="echo ran >>first", stdin=pulumi.Output.secret("hidden"))
wait = "echo $$ >step; test -e go || exec sleep 300"
local.Command("second", create=wait, opts=pulumi.ResourceOptions(depends_on=first))
"""


@pytest.mark.engine
def test_a_killed_run_is_cleared_and_a_live_one_is_not(own_stacks):
    stack = own_stacks(program=PROGRAM)
    step = stack.folder / "step"
    command = ["pulumi", "up", "--yes", "--skip-preview"]
    with subprocess.Popen(
        command, cwd=stack.folder, env=stack.environment, start_new_session=True
    ) as run:
        try:
            eventually("the second step", lambda: step.exists() and step.read_text())
            refused = stack.kubeloft("recover", "--yes", check=False)
        finally:
            children = ["ps", "-o", "pid=", "--sid", str(run.pid)]
            for pid in {*subprocess.check_output(children).split(), step.read_bytes().strip()}:
                with suppress(ProcessLookupError):
                    os.kill(int(pid), signal.SIGKILL)
    assert refused.status == 1
    assert f"still runs on 'test', as process {run.pid}" in refused.text

    (lock,) = (stack.folder / "state/.pulumi/locks").rglob("*.json")
    own = lock.read_text()
    lock.write_text(json.dumps(json.loads(own) | {"hostname": "runner-7"}))
    assert "runner-7 holds the stack" in stack.kubeloft("recover", check=False).text
    lock.write_text(own)

    assert "Was creating second: the next run repeats that" in stack.kubeloft("recover").text
    (stack.folder / "go").touch()
    after = stack.pulumi("up")
    assert after.steps == [("create", "second")]
    assert "pending" not in after.text
    assert "hidden" not in stack.run("pulumi", "stack", "export").text


@pytest.mark.parametrize(
    ("kind", "verb", "advice"),
    [
        ("aws:ec2/instance:Instance", "creating", "may exist outside the state"),
        ("aws:ec2/instance:Instance", "deleting", "repeats"),
        ("kubernetes:helm.sh/v3:Release", "creating", "uninstall"),
        ("kubernetes:apps/v1:DaemonSet", "creating", "repeats"),
    ],
)
def test_what_may_have_been_left_outside_the_state_is_named(kind, verb, advice):
    resource = {"type": kind, "urn": f"urn:pulumi:a::b::{kind}::thing"}

    assert advice in _describe({"type": verb, "resource": resource})
