"""What `hardening: cis` puts on a node beside its settings: file modes, and the approver."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from kubeloft.features.hardening import addresses
from kubeloft.node import kubelet
from kubeloft.node.context import NodeContext
from kubeloft.node.text import ONCE, File, daemon, environment_file, lines, script, unit

_FOLDER = "/etc/kubeloft/hardening"
_UNITS = "/etc/systemd/system"
_PRIVATE = ("/etc/kubeloft/kubelet.yaml", f"{_UNITS}/{kubelet.UNIT}")


def files(context: NodeContext) -> Iterator[File]:
    if context.plan.spec.hardening == "none":
        return
    yield from _permissions(context)
    if context.node.role == "control-plane":
        yield from _approver(context)


def with_modes(context: NodeContext, node: Iterable[File]) -> list[File]:
    private = () if context.plan.spec.hardening == "none" else _PRIVATE
    return [replace(each, mode=0o600) if each.path in private else each for each in node]


def _permissions(context: NodeContext) -> Iterator[File]:
    """A file is placed only when its text changes, so a unit sets the modes of the rest."""
    name, path = "kubeloft-permissions.service", f"{_FOLDER}/permissions.sh"
    yield File(path, script("features/hardening/permissions"), restarts=name)
    yield unit(name, [*ONCE, f"ExecStart=/bin/bash {path}"], [f"# Repair {context.node.repair}"])
    if not context.node.runs_etcd:
        return
    # A join, a repair and a restore each make the data folder anew, and then write the manifest.
    service = ["[Unit]", "StartLimitIntervalSec=0", f"After={name}", "[Service]", "Type=oneshot"]
    service.append(f"ExecStart=/bin/bash {path} etcd")
    watch = ["[Path]", "PathChanged=/etc/kubernetes/manifests/etcd.yaml"]
    watch += ["[Install]", "WantedBy=multi-user.target"]
    name = "kubeloft-etcd-owner"
    yield File(f"{_UNITS}/{name}.service", lines(service))
    yield File(f"{_UNITS}/{name}.path", lines(watch), restarts=f"{name}.path")


def _approver(context: NodeContext) -> Iterator[File]:
    name, path = "kubeloft-approve.service", f"{_FOLDER}/approve"
    values = {
        "KUBECONFIG": "/etc/kubernetes/super-admin.conf",
        "NODE": context.name,
        "ADDRESSES": addresses.listed(context.addresses),
        "ETCD_NODES": "".join(f"{addresses.listed(each)}," for each in context.peers.values()),
        "RECORD": addresses.RECORD,
    }
    yield File(f"{path}.sh", script("features/hardening/approve"), restarts=name)
    yield File(f"{path}.env", environment_file(values), restarts=name)
    # kubectl keeps its cache under HOME.
    service = [f"EnvironmentFile={path}.env", "RuntimeDirectory=%N", "Environment=HOME=%t/%N"]
    about = ["Description=Approve kubelets' serving certificates"]
    yield daemon(name, [*service, f"ExecStart=/bin/bash {path}.sh"], about)
