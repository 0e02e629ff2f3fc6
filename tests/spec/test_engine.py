"""Stack files through the real Pulumi CLI, which has its own reading of YAML."""

import json

import pytest

from kubeloft.cli.project import Project

pytestmark = pytest.mark.engine
ECHO = """
import pulumi
from pulumi.runtime import config
from kubeloft.plan.reading import from_config
from kubeloft.spec.reading import decode

plan = from_config("test", decode(config.get_config_env() | config.CONFIG.get()))
pulumi.export("spec", plan.spec.model_dump_json())
"""


def typed(stack, text):
    stack.write()
    salt = stack.file.read_text().partition("config:")[0]
    stack.file.write_bytes(f"{salt}config:\n{text}".replace("\n", "\r\n").encode())


def test_a_preview_names_every_fault_and_shows_no_traceback(own_stacks):
    stack = own_stacks()
    typed(
        stack,
        """
  kubeloft:version: 1.40
  kubeloft:platform: local
  kubeloft:pools:
    control: {role: control-plane, count: 2}
  kubeloft:network: {pods: 10.96.0.0/16}
  kubeloft:apiserver: {}
""",
    )

    run = stack.run("pulumi", "preview", check=False)

    assert run.status
    for told in ("version:", "`apiServer`", "allowEvenMembers", "overlaps network.pods"):
        assert told in run.text
    assert "Traceback" not in run.text
    assert "command:local" not in run.text


def test_the_command_reads_a_stack_file_as_pulumi_does(own_stacks):
    stack = own_stacks(program=ECHO)
    typed(
        stack,
        """
  kubeloft:name: on
  kubeloft:version: 1.34
  kubeloft:platform: {kind: local, internet: no}
  kubeloft:pools:
    control: &one {role: control-plane, count: 1}
    apps:
      <<: *one
      role: worker
      nodes:
        2:
        "3": {generation: 2}
      labels: {ssd: "true", rack: "007", door: no}
  kubeloft:registry:
  kubeloft:apiServer: {extraArgs: {audit-log-maxage: 7, profiling: false}}
""",
    )

    stack.run("pulumi", "up", "--yes", "--skip-preview")

    plan = Project(stack.folder, "test").plan()
    assert json.loads(stack.run("pulumi", "stack", "output", "spec").stdout) == json.loads(
        plan.spec.model_dump_json()
    )
    assert [node.id for node in plan.workers] == ["apps-1", "apps-2", "apps-3"]
    assert plan.workers[0].labels.items() >= {"rack": "007", "door": "no"}.items()
