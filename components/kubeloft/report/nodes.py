"""What happens to each node, from which of its steps run and how their records differ."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from kubeloft.plan import outline
from kubeloft.plan.artifacts import CONTROL_PLANE
from kubeloft.report.model import Node
from kubeloft.report.steps import Step
from kubeloft.versions import Version

VERBS = ("vm", "prepare", "found", "member", "join", "converge", "ready")
_DRAINING = ("Kubernetes", "containerd")
_ABSENT = Step("same", "", None, None)


class Steps:
    """Those of one machine."""

    def __init__(self, member: Step, by_name: Mapping[str, Step]) -> None:
        prefix = member.name.removesuffix("member")
        self.member = member
        self.prepare, self.join, self.converge, self.ready = (
            by_name.get(prefix + v, _ABSENT) for v in ("prepare", "join", "converge", "ready")
        )
        self.wanted = self.ready.records("environment", outline.WANTED)
        self.digests = self.ready.records("environment", outline.DIGESTS)

    @property
    def unfinished(self) -> bool:
        """Whether a run staged files and then stopped, so that the records may be out of date."""
        staged, ready = ((each.old or {}).get("modified") for each in (self.prepare, self.ready))
        return bool(staged and ready) and _time(staged) > _time(ready)

    def changed(self, group: str) -> list[str]:
        old, new = (each[group] for each in self.digests)
        return [key for key in new if old.get(key) != new[key]]


def read(steps: Sequence[Step], *, restored: bool) -> list[tuple[Node, Steps]]:
    """In the order in which the engine comes to their memberships."""
    by_name = {each.name: each for each in steps if each.type.startswith("command:")}
    found = []
    for each in by_name.values():
        old, new = each.records("environment", outline.IDENTITY)
        if identity := new or old:
            own = Steps(each, by_name)
            found.append((Node(**identity, fate=_fate(own)), own))
    arriving = {node.id for node, _ in found if node.fate == "joins"}
    machines = Counter(node.id for node, _ in found if node.id in arriving)
    for node, own in found:
        node.replaced = node.fate == "rejoins" or machines[node.id] > 1
        node.drained = node.fate in ("leaves", "rejoins")
        if node.fate == "stays":
            _reconfigure(node, own, alone=len(found) == 1)
            if restored:
                node.pods, node.units = _pods(node), sorted({*node.units, "kubelet"})
    return found


def _fate(own: Steps) -> Any:
    if own.member.op == "delete":
        return "leaves"
    if own.member.op == "replace":  # Always delete first: the machine is reused, or was lost.
        return "rejoins"
    return "joins" if own.join.op in ("create", "replace") else "stays"


def _reconfigure(node: Node, own: Steps, *, alone: bool) -> None:
    (old, new), (was, will) = own.wanted, own.digests
    known = bool(was and will) and not own.unfinished
    if own.converge.changes:
        node.pods = own.changed("pods") if known else _pods(node)
        if "etcd" in node.pods and node.role == "control-plane":  # Its API server steps aside.
            node.pods = list(dict.fromkeys(["etcd", "kube-apiserver", *node.pods]))
    if own.ready.changes:
        node.units = own.changed("units") if known else ["containerd", "kubelet"]
        node.files = not known or was["settings"] != will["settings"]
    node.uncertain = not known and bool(node.pods or node.units)
    if old and new:
        node.rebooted = new["reboot"] > old["reboot"]
        upgraded = any(old["versions"][key] != new["versions"][key] for key in _DRAINING)
        node.drained = (node.rebooted or upgraded) and not alone
        minors = {Version.parse(each["versions"]["Kubernetes"]).minor for each in (old, new)}
        node.pods_again = node.role != "worker" and len(minors) > 1
        before, after = set(_marks(old)), set(_marks(new))
        node.marks = [f"-{each}" for each in sorted(before - after)]
        node.marks += [f"+{each}" for each in sorted(after - before)]


def _time(text: Any) -> datetime:
    return datetime.fromisoformat(text)


def _pods(node: Node) -> list[str]:
    return [*["etcd"] * node.etcd, *(CONTROL_PLANE if node.role == "control-plane" else ())]


def _marks(wanted: Mapping[str, Any]) -> Iterator[str]:
    yield from (f"{key}={value}" for key, value in wanted["labels"].items())
    yield from wanted["taints"]
