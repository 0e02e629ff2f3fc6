"""Small stacks, and what preview says of them."""

import shlex

import yaml

from kubeloft.errors import KubeloftError
from kubeloft.node import kubeadm, kubelet
from kubeloft.node.text import each_flag
from kubeloft.plan.reading import from_config
from tests.support import sites

POOLS = {"control": {"role": "control-plane", "count": 3}, "apps": {"count": 2}}
SECTIONS = {
    "kube-apiserver": "apiServer",
    "kube-controller-manager": "controllerManager",
    "kube-scheduler": "scheduler",
    "kubelet": "kubelet",
    "etcd": "etcd",
}


def plan(text):
    """`text` is the YAML of the keys that differ, as the inside of a flow mapping."""
    given = yaml.safe_load(f"{{{text}}}") if isinstance(text, str) else text
    network = {"pods": "10.244.0.0/16", "services": "10.96.0.0/16"} | given.get("network", {})
    base = {"version": "1.34", "platform": "local", "pools": POOLS}
    return from_config("demo", base | given | {"network": network})


def problems(text):
    try:
        plan(text)
    except KubeloftError as error:
        return list(error.problems)
    return []


def warnings(text):
    """Those that the keys add. It raises if the stack is refused."""
    return [each for each in plan(text).warnings() if each not in plan("").warnings()]


def pod_flags(text, pod):
    """Every value of each flag that kubeloft gives a static pod."""
    found = {}
    for name, value in each_flag(kubeadm.flags(sites.site(plan(text), "control-1"), pod)):
        found.setdefault(name, []).append(value)
    return found


def kubelet_settings(context):
    """The configuration and the arguments of a node's kubelet."""
    files = {each.path: each.text for each in kubelet.files(context)}
    unit = files["/etc/systemd/system/kubelet.service"].splitlines()
    command = next(each for each in unit if each.startswith("ExecStart="))
    return yaml.safe_load(files["/etc/kubeloft/kubelet.yaml"]), shlex.split(
        command.replace("%%", "%")
    )
