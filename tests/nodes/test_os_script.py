"""os.sh and drift.sh, run by real bash. Files, /proc/sys and /sys/module are in a test's folder."""

import random
import shutil
import subprocess
from base64 import b64decode

import pytest

from kubeloft.features.os import files
from kubeloft.lifecycle.prepare import payload
from kubeloft.node.text import script
from tests.support import parts, sites

MOCKS = """
with_proxy() { "$@"; }
systemctl() { echo "systemctl $*" >>calls; }
modprobe() {
  [[ ${*: -1} != absent ]] || { echo "Module absent not found" >&2 && return 1; }
  case $1 in -r) rmdir "sys/module/$3" ;; -nv) echo insmod ;; *) mkdir "sys/module/$2" ;; esac
}
"""
LIBRARIES = ("lifecycle/shell/common", "lifecycle/shell/files", "features/os/os")
LIBRARIES += ("features/os/packages",)


class Node:
    def __init__(self, root):
        self.root, self.own, self.state = root, root / "own", root / "state"
        for folder in ("own/kept", "state", "sys/module/loaded", "proc/sys/net/eth0.2"):
            (root / folder).mkdir(parents=True)
        (self.own / "old").write_text("as it was")
        (self.own / "old").chmod(0o604)
        (self.own / "link").symlink_to("nowhere")
        (root / "proc/sys/net/eth0.2/mtu").write_text("1\n")

    def bash(self, *texts):
        text = "\n".join(texts).replace("/var/lib/kubeloft", str(self.state))
        for place in ("/proc/sys", "/sys/module", "/etc/kubeloft"):
            text = text.replace(place, f"{self.root}{place}")
        options = {"cwd": self.root, "capture_output": True, "text": True}
        return subprocess.run(["bash", "-c", text], stdin=subprocess.DEVNULL, **options)

    def apply(self, files=(), **keys):
        """Return the cause of a failure, or ""."""
        own = {"files": {f"{self.own}/{name}": each for name, each in dict(files).items()}} | keys
        staged, failure = self.state / "staged", self.root / "failure"
        shutil.rmtree(staged, ignore_errors=True)
        failure.unlink(missing_ok=True)
        (staged / "node").mkdir(parents=True)
        tree = tree_of(own)
        archive = b64decode(payload._archive([f for f in tree if "/files/etc/" not in f.path]))
        subprocess.run(["tar", "-xzpC", staged], input=archive, check=True)
        start = f"set -Eeuo pipefail; exec 3>&1; FAILURE={failure} ROLE=worker PATIENCE=1"
        activate = "PROGRAM_FOLDERS=x\n" + script("lifecycle/reconcile/activate")
        done = self.bash(start, *map(script, LIBRARIES), activate, MOCKS, "try_os; commit_os")
        assert bool(done.returncode) == failure.exists(), done.stderr
        return failure.read_text() if failure.exists() else ""

    def drift(self):
        return self.bash(MOCKS, script("features/drift/drift")).stdout.splitlines()

    def seen(self):
        def what(path):
            if path.is_symlink():
                return path.readlink()
            return path.is_dir() or (path.read_text(), path.stat().st_mode & 0o777)

        return {str(each.relative_to(self.own)): what(each) for each in self.own.rglob("*")}


def tree_of(own):
    return list(files.tree(sites.site(parts.plan(os=own), "apps-1")))


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path)


@pytest.mark.parametrize("seed", range(4))
def test_any_files_follow_any_others_and_none_are_left(node, seed):
    chance, before = random.Random(seed), node.seen()
    choices = (["old"], ["link"], ["kept/a b"], ["-n", "-n/*"], ["x/y/$(z)", "x/y", "x"], ["a\\nb"])
    for _ in range(4):
        names = [chance.choice(each) for each in chance.sample(choices, 3)]
        wanted = {name: (chance.choice("ab"), chance.choice((0o600, 0o755))) for name in names}
        given = {name: {"text": text, "mode": f"{mode:o}"} for name, (text, mode) in wanted.items()}

        assert (node.apply(given), node.drift()) == ("", [])
        assert {k: v for k, v in node.seen().items() if v is not True} == {
            k: v for k, v in (before | wanted).items() if v is not True
        }
    assert (node.apply(), node.seen()) == ("", before)
    assert not (node.state / "os").exists()


def test_modules_and_sysctls_are_set_watched_and_put_back(node):
    sysctl, modules = node.root / "proc/sys/net/eth0.2/mtu", node.root / "sys/module"

    assert node.apply(modules=["loaded", "nvme-tcp"], sysctls={"net/eth0.2/mtu": 9}) == ""
    assert (sysctl.read_text(), (modules / "nvme_tcp").exists()) == ("9\n", True)
    sysctl.write_text("2\n")
    (modules / "nvme_tcp").rmdir()
    assert node.drift() == ["changed the sysctl net.eth0/2.mtu", "unloaded the module nvme_tcp"]
    assert node.apply(modules=["loaded", "nvme_tcp"], sysctls={"net.eth0/2.mtu": 9}) == ""
    assert node.drift() == []
    assert node.apply() == ""
    assert (sysctl.read_text(), [each.name for each in modules.iterdir()]) == ("1\n", ["loaded"])


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"modules": ["absent"]}, "cannot load absent, of os.modules: Module absent not found"),
        ({"commands": ["true", "echo 'a b'; false | cat; echo c"]}, "2 of os.commands exited"),
        ({"commands": ["echo 'a b' >&2; exit 3"]}, "status 3; its output ends: a b."),
    ],
)
def test_a_failure_rolls_back(node, keys, cause):
    node.apply({"old": "good"})
    before = node.seen()

    assert cause in node.apply({"old": "bad", "new/file": "bad"}, **keys)
    assert node.seen() == before


def test_commands_run_in_order_and_again_only_when_the_list_changes(node):
    a, b = (f"printf {each} >>{node.own}/log" for each in "ab")
    for keys in ({"commands": a}, {"commands": a, "files": {"f": ""}}, {"commands": [a, b] * 5}):
        assert node.apply(**keys) == ""

    assert (node.own / "log").read_text() == "a" + "ab" * 5


def test_both_take_effect_at_boot():
    found = {f.path: f.text for f in tree_of({"modules": "a", "sysctls": {"net.netfilter.x": 1}})}

    assert found["os/files/etc/modules-load.d/kubeloft-os.conf"] == "a\nnf_conntrack\n"
    assert found["os/files/etc/sysctl.d/zz-kubeloft-os.conf"] == "net.netfilter.x = 1\n"
