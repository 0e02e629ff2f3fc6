"""The plugin under the real engine, with many resources to a run because runs are slow.

A `pulumi-resource-command` on PATH is tested in place of kubeloft's. The lifecycle stack changes
hands between the two, which shows that it can.
"""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.command_plugin.wire import OWN_PLUGIN, plugin_under_test, wait_for
from tests.support.sshd import SshServer

pytestmark = pytest.mark.engine
UP = ("up", "--yes", "--skip-preview")


@dataclass
class Run:
    text: str
    events: list

    @property
    def steps(self):
        """Each resource's operation, by name. A replacement's three steps count as one."""
        before = [e["resourcePreEvent"]["metadata"] for e in self.events if "resourcePreEvent" in e]
        return {name(s): "replace" if "replace" in s["op"] else s["op"] for s in before}

    def error(self, resource):
        found = [e["diagnosticEvent"] for e in self.events if "diagnosticEvent" in e]
        return "".join(d["message"] for d in found if name(d) == resource)


def name(resource):
    return resource.get("urn", "").rpartition("::")[2]


class Stack:
    def __init__(self, program, folder, tool_env, sshd):
        self.folder = folder
        runtime = {"name": "python", "options": {"virtualenv": sys.prefix}}
        (folder / "Pulumi.yaml").write_text(json.dumps({"name": "p", "runtime": runtime}))
        (folder / "__main__.py").write_text(f"import programs\nprograms.{program}()\n")
        shutil.copy(Path(__file__).with_name("programs.py"), folder)
        for kind, argv in ("own", OWN_PLUGIN), ("tested", plugin_under_test()):
            launcher = folder / kind / "pulumi-resource-command"
            launcher.parent.mkdir()
            launcher.write_text(f'#!/bin/sh\nexec {shlex.join(argv)} "$@"\n')
            launcher.chmod(0o755)
        self._env = tool_env | {
            "PULUMI_BACKEND_URL": folder.as_uri(),
            "PULUMI_DEBUG_COMMANDS": "true",  # For --event-log.
            "SSH_AUTH_SOCK": "",
            "CONNECTION": json.dumps(sshd.connection()),
        }
        self._query("stack", "init", "s")

    def start(self, edition, *arguments, plugin="tested"):
        path = f"{self.folder / plugin}{os.pathsep}{self._env['PATH']}"
        with (self.folder / "output").open("w") as output:
            return subprocess.Popen(
                ["pulumi", *arguments, "--non-interactive", "--event-log", "events"],
                cwd=self.folder,
                env=self._env | {"EDITION": edition, "PATH": path},
                stdout=output,
                stderr=output,
            )

    def finish(self, process, ok):
        try:
            status = process.wait(timeout=600)
        finally:
            process.kill()
        text = (self.folder / "output").read_text()
        assert (status == 0) == ok, text[-5000:]
        lines = (self.folder / "events").read_text().splitlines()
        return Run(text, [json.loads(line) for line in lines])

    def run(self, edition, *arguments, ok=True, plugin="tested"):
        return self.finish(self.start(edition, *arguments, plugin=plugin), ok)

    def state(self):
        deployment = json.loads(self._query("stack", "export", "--show-secrets"))["deployment"]
        assert not deployment.get("pending_operations")
        keys = ("id", "inputs", "outputs")
        resources = deployment.get("resources", [])
        return {name(r): {key: r.get(key, {}) for key in keys} for r in resources}

    def _query(self, *arguments):
        return subprocess.check_output(["pulumi", *arguments], cwd=self.folder, env=self._env)


@pytest.fixture(scope="module")
def life(tmp_path_factory, tool_env):
    with SshServer() as sshd:
        stack = Stack("lifecycle", tmp_path_factory.mktemp("lifecycle"), tool_env, sshd)
        seen = SimpleNamespace(folder=stack.folder)
        stack.run("old", *UP, plugin="own")
        seen.old, seen.logins = stack.state(), sshd.logins
        seen.taken_over = stack.run("old", *UP, "--refresh")
        seen.refreshed, seen.logins_after = stack.state(), sshd.logins
        seen.preview = stack.run("new", "preview").steps
        seen.up = stack.run("new", *UP).steps
        seen.new = stack.state()
        seen.handed_back = stack.run("new", "preview", plugin="own")
    return seen


def test_a_second_up_and_a_refresh_change_nothing_and_log_in_nowhere(life):
    assert set(life.taken_over.steps.values()) - {"refresh"} == {"same"}
    assert life.refreshed == life.old
    assert life.logins_after == life.logins == 2


def test_after_updates_and_replacements_nothing_is_left_to_do(life):
    assert set(life.handed_back.steps.values()) == {"same"}


def test_the_plugin_prints_no_warnings_of_its_own(life):
    assert "Warning" not in life.taken_over.text + life.handed_back.text


def test_any_change_to_triggers_replaces_even_with_an_update_script(life):
    steps = [step for resource, step in life.up.items() if resource.startswith("trigger-")]

    assert steps == ["replace"] * 9
    assert life.up["same-asset"] == "same"


def test_the_same_stdin_turned_secret_updates(life):
    assert life.up["secret-stdin"] == "update"


def test_replace_on_changes_sees_the_connection_only_as_a_whole(life):
    assert (life.up["replace-on-part"], life.up["replace-on-whole"]) == ("update", "replace")


@pytest.mark.parametrize("resource", ["ignored-one", "ignored-all"])
def test_ignored_changes_keep_the_old_inputs(life, resource):
    assert life.preview[resource] == life.up[resource] == "same"
    assert life.new[resource] == life.old[resource]


def test_a_replacement_runs_the_new_script_although_it_is_ignored(life):
    assert life.new["ignored-but-replaced"]["outputs"]["stdout"] == "new"


def test_state_holds_secret_inputs_as_secrets_and_output_in_clear(life):
    outputs = life.new["untouched-remote"]["outputs"]

    assert outputs["stdout"] == "hush"
    assert outputs["stdin"]["plaintext"] == '"hush"'
    assert "plaintext" in outputs["connection"]


def test_additional_secret_outputs_hide_output_and_cause_no_diff(life):
    outputs = life.new["secret-outputs"]["outputs"]

    assert (outputs["stdout"]["plaintext"], outputs["stdin"]["plaintext"]) == ('""', '"a"')
    assert life.up["secret-outputs"] == "same"


@pytest.mark.parametrize(
    ("resource", "previewed"),
    [
        ("unknown-stdin", "update"),
        ("unknown-host", "update"),
        ("unknown-secrets", "update"),
        ("unknown-trigger", "replace"),
        ("unknown-secret-list", "replace"),
    ],
)
def test_an_unknown_previews_as_a_change_and_may_prove_to_be_none(life, resource, previewed):
    assert (life.preview[resource], life.up[resource]) == (previewed, "same")


def test_preview_misses_the_dependents_of_a_command_that_only_gained_inputs(life):
    assert (life.preview["after-extended"], life.up["after-extended"]) == ("same", "update")


@pytest.mark.parametrize(
    ("resource", "order"),
    [
        ("create-first", ["create old 1", "create new 2", "delete old 1"]),
        ("delete-first", ["create old 1", "delete old 1", "create new 2"]),
    ],
)
def test_a_replacement_deletes_with_the_old_inputs(life, resource, order):
    assert (life.folder / resource).read_text().splitlines() == order


def test_failed_steps_leave_state_as_it_was(tmp_path, tool_env, sshd):
    stack = Stack("failures", tmp_path, tool_env, sshd)
    stack.run("old", *UP)
    before = stack.state()

    run = stack.run("new", *UP, "--continue-on-error", ok=False)

    for resource in "create", "update", "delete":
        assert "exit status 3: running" in run.error(resource)
    assert "invalid UTF-8" in run.error("binary")
    assert "signal: killed" in run.error("timeout")
    assert "x" * 1_300_000 in run.error("loud")
    assert stack.state() == before


def test_a_secret_unknown_trigger_fails_preview_but_not_up(tmp_path, tool_env, sshd):
    stack = Stack("secret_unknown_trigger", tmp_path, tool_env, sshd)

    assert "malformed secret" in stack.run("old", "preview", ok=False).text.replace("RPC ", "")
    assert stack.run("old", *UP).steps["dependent"] == "create"


def test_one_interrupt_kills_a_local_script_and_records_a_remote_one(tmp_path, tool_env, sshd):
    stack = Stack("interrupted", tmp_path, tool_env, sshd)
    process = stack.start("old", *UP)
    try:
        wait_for(lambda: len(list(tmp_path.glob("*-began"))) == 2)
        process.send_signal(signal.SIGINT)
        wait_for(lambda: "signal: killed" in (tmp_path / "events").read_text())
    finally:
        (tmp_path / "go").touch()
        stack.finish(process, ok=False)

    state = stack.state()
    assert "local" not in state
    assert state["remote"]["outputs"]["stdout"] == "done"
