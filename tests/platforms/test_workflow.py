"""The workflow for real clouds, which no test can run: its linters, and what it may do."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from kubeloft.toolchain.packages import conda

ROOT = Path(__file__).parents[2]
PATH = ROOT / ".github/workflows/clouds.yml"
WORKFLOW = yaml.safe_load(PATH.read_text())
TOOLS = Path(sys.executable).parent


def passes(*command):
    environment = os.environ | {"PATH": f"{TOOLS}:{os.environ['PATH']}"}  # For shellcheck.
    done = subprocess.run([*command, PATH], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.engine
def test_actionlint_accepts_it():
    passes(conda.package("actionlint", "1.7.12") / "bin/actionlint")


@pytest.mark.engine
def test_zizmor_finds_nothing():
    passes(TOOLS / "zizmor", "--offline", "--persona=pedantic", "--strict-collection")


def test_it_starts_by_hand_holds_no_secret_and_always_destroys():
    (job,) = WORKFLOW["jobs"].values()

    assert list(WORKFLOW["on"]) == ["workflow_dispatch"]
    assert job["permissions"] == {"contents": "read", "id-token": "write"}
    assert "secrets." not in PATH.read_text()
    assert job["steps"][-1]["if"].startswith("always()")
    assert "pulumi destroy" in job["steps"][-1]["run"]


def test_each_cloud_has_the_stack_that_it_edits():
    options = WORKFLOW["on"]["workflow_dispatch"]["inputs"]["cloud"]["options"]

    for cloud in set(options) - {"all"}:
        config = yaml.safe_load((ROOT / f"stacks/Pulumi.{cloud}.yaml").read_text())["config"]
        assert config["kubeloft:platform"]["kind"] == cloud
        assert len(config["kubeloft:network"]["adminAccess"]) == 1
