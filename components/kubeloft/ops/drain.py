"""Move a node's pods elsewhere, within their disruption budgets and a deadline."""

from collections.abc import Mapping
from typing import Any

from kubeloft.errors import KubeloftError
from kubeloft.ops.kube import Json, Kube, Refused, is_ready
from kubeloft.ops.waiting import NotYet, say, until

_OURS = "kubeloft.io/cordoned"
_SERVER = "node-role.kubernetes.io/control-plane"


def drain(kube: Kube, name: str, rollout: Mapping[str, Any]) -> None:
    """On failure the node is back in service, unless someone else had cordoned it."""
    node = kube.get("Node", name)
    if node is None:
        return
    if not node["spec"].get("unschedulable"):
        ours = {"metadata": {"annotations": {_OURS: "true"}}, "spec": {"unschedulable": True}}
        kube.patch("Node", name, ours)
    say(f"draining {name}")
    try:
        until(f"{name} to drain", rollout["drainSeconds"], lambda: _evict_all(kube, name))
    except KubeloftError as error:
        if not rollout["forceDrain"]:
            uncordon(kube, name)
            raise KubeloftError(
                f"{error}. The node stays in service. Add replicas or relax the budget, or set "
                "`rollout.forceDrain: true`, and run `pulumi up` again."
            ) from None
        for pod in _movable(kube, name):
            kube.delete(
                "Pod", pod["metadata"]["name"], pod["metadata"]["namespace"], grace_period=0
            )


def uncordon(kube: Kube, name: str) -> None:
    node = kube.get("Node", name)
    if node and _OURS in node["metadata"].get("annotations", {}):
        undo = {"metadata": {"annotations": {_OURS: None}}, "spec": {"unschedulable": None}}
        kube.patch("Node", name, undo)


def _evict_all(kube: Kube, name: str) -> None:
    pods = _movable(kube, name)
    held = [p for p in pods if "deletionTimestamp" not in p["metadata"] and not _evict(kube, p)]
    if not is_ready(kube.get("Node", name) or {}):
        return  # A dead node's pods never report that they have stopped.
    if held:
        raise NotYet("; ".join(f"{_name(p)} is held by {_budgets(kube, p)}" for p in held[:5]))
    if pods:
        raise NotYet(f"{', '.join(map(_name, pods[:5]))} did not stop")
    # Volumes of pods that stay, such as a DaemonSet's, stay attached.
    status = (kube.get("Node", name) or {}).get("status", {})
    attached = {volume["name"] for volume in status.get("volumesAttached") or ()}
    if lingering := attached - set(status.get("volumesInUse") or ()):
        raise NotYet(f"the volume {min(lingering)} did not detach")


def _evict(kube: Kube, pod: Json) -> bool:
    """Return False if a disruption budget holds it."""
    try:
        return kube.evict(pod["metadata"]["name"], pod["metadata"]["namespace"])
    except Refused as refusal:
        if "being terminated" not in str(refusal):  # It goes with its namespace.
            raise
        return True


def _movable(kube: Kube, name: str) -> list[Json]:
    pods = [
        pod
        for pod in kube.list("Pod", "*", fields={"spec.nodeName": name})
        if pod["status"].get("phase") not in ("Succeeded", "Failed")
        and not any(
            owner["kind"] in ("DaemonSet", "Node")
            for owner in pod["metadata"].get("ownerReferences", ())
        )
    ]
    if any(map(_is_pinned_dns, pods)) and len(kube.list("Node", labels={_SERVER: ""})) == 1:
        return [pod for pod in pods if not _is_pinned_dns(pod)]  # It has nowhere else to go.
    return pods


def _is_pinned_dns(pod: Json) -> bool:
    dns = pod["metadata"].get("labels", {}).get("k8s-app") == "kube-dns"
    return dns and _SERVER in pod["spec"].get("nodeSelector", {})


def _budgets(kube: Kube, pod: Json) -> str:
    labels = pod["metadata"].get("labels", {}).items()
    names = [
        _name(budget)
        for budget in kube.list("PodDisruptionBudget", pod["metadata"]["namespace"])
        if (budget["spec"].get("selector") or {}).get("matchLabels", {}).items() <= labels
        and not budget.get("status", {}).get("disruptionsAllowed")
    ]
    return f"the disruption budget {' or '.join(names)}".strip()


def _name(resource: Json) -> str:
    return "{namespace}/{name}".format_map(resource["metadata"])
