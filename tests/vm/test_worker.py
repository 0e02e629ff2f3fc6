"""A real VM joins a lab cluster. This runs what containers skip: modules, swap and a disk."""

import json
import secrets

import pytest

from tests.support.clusters import eventually
from tests.vm import image, qemu
from tests.vm.program import FOLDER, NODE

pytestmark = [pytest.mark.slow, pytest.mark.cluster]
CONTROL = "control-1"
RANGE = "10.214.78.0/24"
SETTINGS = {
    "program": "from tests.vm.program import main\n\nmain()\n",
    "pools": {"control": {"role": "control-plane", "count": 1}, "vm": {"count": 1}},
    "controlPlane": {"schedulable": True},
    "network": {"nodes": RANGE, "adminAccess": [RANGE]},  # The bastion is in it.
    "registry": {"sizeGb": 1, "node": NODE},
    "rollout": {"readySeconds": 900},  # Its processor is emulated.
}


@pytest.fixture(scope="module")
def stack(stacks):
    image.ensure()
    stack = stacks(**SETTINGS)
    try:
        stack.up()
        yield stack
    finally:
        qemu.Vm(stack.folder / FOLDER, "", "").stop()


def check_the_kernel(stack):
    assert "swap on /dev/vdb" in stack.on(NODE, "journalctl --dmesg --boot | grep Adding")
    assert stack.on(NODE, "swapon --show") == ""
    stack.on(NODE, "cd /sys/module && ls -d " + " ".join(stack.plan.needs.kernel_modules))


def check_traffic(stack):
    """Between a pod on the VM and one on a lab machine, at full size, and to a Service."""
    (pause,) = [each for each in stack.plan.artifacts.images if "/pause:" in each]
    pods = {node: f"{node}-{secrets.token_hex(3)}" for node in (NODE, CONTROL)}
    for node, pod in pods.items():
        place = json.dumps({"spec": {"nodeName": stack.nodes[node]["name"]}})
        stack.kubectl("run", pod, f"--image={pause}", f"--overrides={place}")
    stack.kubectl("wait", "--for=condition=Ready", "--timeout=600s", "pod", *pods.values())
    for node, other in ((NODE, CONTROL), (CONTROL, NODE)):
        target = stack.kubectl("get", "pod", pods[other], "-ojsonpath={.status.podIP}")
        own = f"[[ $(nsenter --uts --target $p uname -n) == {pods[node]} ]]"
        inside = f"for p in $(pgrep -x pause); do {own} && break; done; nsenter --net --target $p"
        stack.on(node, f"{inside} ping -c1 -w120 -Mdo -s1422 {target}", seconds=300)
        retry = "--retry 20 --retry-all-errors --connect-timeout 5"
        url = f"https://{stack.plan.facts.services[0][1]}/readyz"
        assert stack.on(node, f"{inside} curl -sfk {retry} {url}", seconds=300) == "ok"


def mounted_disk(stack):
    """Return the file system's UUID, and where it is mounted."""
    return stack.on(NODE, f"findmnt -nfo UUID,TARGET $(realpath {qemu.DISK})").split()


def test_it_joins_with_its_own_kernel_and_carries_traffic(stack):
    status = stack.node(NODE)["status"]

    assert stack.nodes[NODE]["name"] in stack.ready()
    assert "proxy" in stack.login(NODE)
    assert "cloud" in status["nodeInfo"]["kernelVersion"]
    check_the_kernel(stack)
    check_traffic(stack)


def test_it_returns_after_a_reboot_and_its_disk_is_formatted_once(stack):
    disk = mounted_disk(stack)
    stack.on(NODE, f"echo kept >{disk[1]}/mark; sync")
    boot = stack.node(NODE)["status"]["nodeInfo"]["bootID"]

    def reported():
        return stack.node(NODE)["status"]["nodeInfo"]["bootID"] != boot

    qemu.Vm.reboot(stack.login(NODE))
    eventually("the kubelet to report after the reboot", reported, 900)
    check_the_kernel(stack)
    check_traffic(stack)
    stack.config["pools"]["vm"]["repair"] = 1
    stack.up()

    assert mounted_disk(stack) == disk
    assert stack.on(NODE, f"cat {disk[1]}/mark") == "kept"
