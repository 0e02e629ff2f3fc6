"""kubeloft as users get it: a clone, a wheel and a git URL. Each takes the last commit."""

import os
import shutil
import subprocess

import pytest

from kubeloft import lab
from tests.support import leftovers
from tests.support.clusters import ROOT, eventually

pytestmark = [pytest.mark.cluster, pytest.mark.slow]
UV = shutil.which("uv") or ROOT / ".venv/uv/bin/uv"


def run(*command, cwd=None):
    # Nothing of the checkout's own environment may help.
    path = os.pathsep.join(each for each in os.get_exec_path() if str(ROOT) not in each)
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr[-3000:]
    return done.stdout


def seal(project, name):
    """Give the stack a name of its own, and no route out."""
    file = project / "stacks/Pulumi.local.yaml"
    text = file.read_text().replace("{kind: local}", "{kind: local, internet: false}")
    assert "internet" in text
    file.write_text(f"{text}  kubeloft:name: {name}\n")


def lab_of(name):
    (found,) = [each["lab"] for each in lab.call("list", {})["labs"] if each["name"] == name]
    return found


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_kubeloft_builds_a_cluster(origin, tmp_path):
    run("git", "clone", "--quiet", ROOT, tmp_path / "source")
    requirement = f"git+file://{tmp_path}/source"
    if origin == "wheel":
        run(UV, "build", "--out-dir", tmp_path, tmp_path / "source")
        (requirement,) = tmp_path.glob("*.whl")
    run(UV, "venv", tmp_path / "env")
    run(UV, "pip", "install", "--python", tmp_path / "env", requirement)
    shutil.rmtree(tmp_path / "source")
    kubeloft, project = tmp_path / "env/bin/kubeloft", tmp_path / "my cluster"
    run(kubeloft, "new", project)
    seal(project, f"from-{origin}")

    try:
        assert run(kubeloft, "up", cwd=project).count(" Ready ") == 3
    finally:
        run(kubeloft, "down", cwd=project)


def test_a_clone_builds_a_cluster_stays_clean_and_survives_a_restart_of_the_host(tmp_path):
    run("git", "clone", "--quiet", ROOT, tmp_path)
    seal(tmp_path, "from-clone")
    run("git", "add", "stacks", cwd=tmp_path)

    def shell(script):
        return run("bash", "-ec", f'eval "$(scripts/env)"; {script}', cwd=tmp_path)

    try:
        assert run("scripts/up", cwd=tmp_path).count(" Ready ") == 3
        assert run("git", "status", "--porcelain", cwd=tmp_path) == "M  stacks/Pulumi.local.yaml\n"
        assert shell("kubectl get nodes; pulumi preview --expect-no-changes").count(" Ready ") == 3
        own = lab_of("from-clone")
        lab.call("halt", {"lab": own})
        assert run("scripts/up", cwd=tmp_path).count(" Ready ") == 3
        eventually("traffic", lambda: shell("kubeloft check"))
    finally:
        run("scripts/down", cwd=tmp_path)
    assert leftovers.inventory(own) == []
