"""A real VM joins a lab cluster. This runs what containers skip: modules, swap and a disk."""

import json
import os
import secrets
import subprocess
import sys
from pathlib import Path

import pytest

from kubeloft import plan
from kubeloft.ops import ssh, waiting
from kubeloft.toolchain import tools
from tests.vm import image, program, qemu
from tests.vm.program import NODE

pytestmark = [pytest.mark.slow, pytest.mark.cluster]
PLAN = plan.make("mixed", program.spec())
CONTROL = "control-1"


class Stack:
    def __init__(self, folder):
        self.folder = folder
        self.environment = (os.environ | tools.ensure()) | {
            "PYTHONPATH": str(Path(__file__).parents[2]),
            "PULUMI_BACKEND_URL": folder.as_uri(),
            "PULUMI_CONFIG_PASSPHRASE": secrets.token_hex(16),
            "KUBECONFIG": str(folder / "kubeconfig"),
        }
        runtime = {"name": "python", "options": {"virtualenv": sys.prefix}}
        (folder / "Pulumi.yaml").write_text(json.dumps({"name": "vm", "runtime": runtime}))
        (folder / "__main__.py").write_text("from tests.vm.program import main\n\nmain()\n")
        self.run("pulumi", "stack", "init", "test")
        self.run("pulumi", "config", "set", "folder", folder / "vm")

    def run(self, *command):
        done = subprocess.run(
            command, cwd=self.folder, env=self.environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-3000:]
        return done.stdout.strip()

    def up(self):
        self.run("pulumi", "up", "--yes", "--skip-preview")
        self.outputs = json.loads(self.run("pulumi", "stack", "output", "--json", "--show-secrets"))
        (self.folder / "kubeconfig").write_text(self.outputs["kubeconfig"])

    def on(self, node, script):
        return ssh.run(self.outputs["logins"][node], script, seconds=600).strip()

    def node(self, node):
        name = self.outputs["nodes"][node]["name"]
        return json.loads(self.run("kubectl", "get", "node", name, "-ojson"))


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    image.ensure()
    stack = Stack(tmp_path_factory.mktemp("worker"))
    try:
        stack.up()
        yield stack
    finally:
        stack.run("pulumi", "destroy", "--yes", "--skip-preview")


def check_the_kernel(stack):
    assert stack.on(NODE, "test -b /dev/disk/by-label/swap && swapon --show") == ""
    stack.on(NODE, "cd /sys/module && ls -d " + " ".join(PLAN.needs.kernel_modules))


def check_traffic(stack):
    """Between a pod on the VM and one on a lab machine, at full size, and to a Service."""
    (pause,) = [each for each in PLAN.artifacts.images if "/pause:" in each]
    pods = {node: f"{node}-{secrets.token_hex(3)}" for node in (NODE, CONTROL)}
    for node, pod in pods.items():
        place = json.dumps({"spec": {"nodeName": stack.outputs["nodes"][node]["name"]}})
        stack.run("kubectl", "run", pod, f"--image={pause}", f"--overrides={place}")
    stack.run("kubectl", "wait", "--for=condition=Ready", "--timeout=600s", "pod", *pods.values())
    for node, other in ((NODE, CONTROL), (CONTROL, NODE)):
        target = stack.run("kubectl", "get", "pod", pods[other], "-ojsonpath={.status.podIP}")
        own = f"for p in $(pgrep -x pause); do [[ $(nsenter -ut $p uname -n) == {pods[node]} ]]"
        inside = f"{own} && break; done; nsenter -nt $p"
        stack.on(node, f"{inside} ping -c1 -w120 -Mdo -s1422 {target}")
        retry = "--retry 20 --retry-all-errors --connect-timeout 5"
        url = f"https://{PLAN.facts.services[0][1]}/readyz"
        assert stack.on(node, f"{inside} curl -sfk {retry} {url}") == "ok"


def mounted_disk(stack):
    """Return the file system's UUID, and where it is mounted."""
    return stack.on(NODE, f"findmnt -nfo UUID,TARGET $(realpath {qemu.DISK})").split()


def test_it_joins_with_its_own_kernel_and_carries_traffic(stack):
    status = stack.node(NODE)["status"]

    assert {"type": "Ready", "status": "True"}.items() <= status["conditions"][-1].items()
    assert "cloud" in status["nodeInfo"]["kernelVersion"]
    check_the_kernel(stack)
    check_traffic(stack)


def test_it_returns_after_a_reboot_and_its_disk_is_formatted_once(stack):
    disk = mounted_disk(stack)
    stack.on(NODE, f"echo kept >{disk[1]}/mark; sync")
    boot = stack.node(NODE)["status"]["nodeInfo"]["bootID"]

    def reported():
        if stack.node(NODE)["status"]["nodeInfo"]["bootID"] == boot:
            raise waiting.NotYet("the Node still has its old boot id")

    qemu.Vm.reboot(stack.outputs["logins"][NODE])
    waiting.until("the kubelet to report after the reboot", 900, reported)
    check_the_kernel(stack)
    check_traffic(stack)
    stack.run("pulumi", "config", "set", "repair", "1")
    stack.up()

    assert mounted_disk(stack) == disk
    assert stack.on(NODE, f"cat {disk[1]}/mark") == "kept"
