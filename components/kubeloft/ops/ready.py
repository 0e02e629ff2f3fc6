"""Bring a joined node to its wanted settings, in its turn, and wait until it is Ready."""

import json
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Any

from kubeloft.errors import KubeloftError
from kubeloft.ops import tokens
from kubeloft.ops.drain import drain, uncordon
from kubeloft.ops.etcd import Etcd, require_spare
from kubeloft.ops.kube import SYSTEM, Json, Kube, condition, is_ready, mark
from kubeloft.ops.member import take_turn
from kubeloft.ops.waiting import NotYet, say, until
from kubeloft.pki import Pair

Request = Mapping[str, Any]
_MANAGED = "kubeloft.io/managed"


def ready(request: Request) -> None:
    kube, name = Kube.minted(request["cluster"]), request["name"]
    node = _registered(kube, request)
    _label(kube, request)
    if mark(node, "settings") != request["settings"] or _reboots(node, request):
        with take_turn(kube, request):
            _converge(kube, node, request)
    else:
        _await_ready(kube, request)
        uncordon(kube, name)
    if request["role"] != "control-plane":
        tokens.revoke(kube, request["token"])


def _registered(kube: Kube, request: Request) -> Json:
    name = request["name"]

    def look() -> Json:
        node = kube.get("Node", name)
        if node is None:
            raise NotYet("there is no such Node")
        if mark(node, "instance") != request["instance"]:
            raise NotYet("an earlier machine's Node has its name")
        return node

    with suppress(KubeloftError):
        return until(f"{name} to register", 30, look)
    # A kubelet registers only as it starts, so one whose Node was lost needs a restart.
    if (stale := kube.get("Node", name)) and mark(stale, "instance") != request["instance"]:
        kube.delete("Node", name)
    _activate(request, restart=True)
    return until(f"{name} to register", request["rollout"]["readySeconds"], look)


def _converge(kube: Kube, node: Json, request: Request) -> None:
    name, info, reboot = request["name"], node["status"]["nodeInfo"], _reboots(node, request)
    running = [info[key].rpartition("/")[2].removeprefix("v") for key in request["versions"]]
    if reboot and request["etcd"]:
        require_spare(Etcd(kube).members(), name, leaving=False)
    if (reboot or running != list(request["versions"].values())) and _has_peer(kube, node):
        drain(kube, name, request["rollout"])
    try:
        say(f"activating the new settings on {name}")
        _activate(request, restart=False)
        if reboot:
            _reboot(kube, request)
        _await_ready(kube, request)
    finally:
        uncordon(kube, name)
    marks = {
        "kubeloft.io/settings": request["settings"],
        "kubeloft.io/reboot": str(request["reboot"]),
    }
    kube.patch("Node", name, {"metadata": {"labels": marks}})


def _reboots(node: Json, request: Request) -> bool:
    return int(request["reboot"]) > int(mark(node, "reboot") or 0)


def _has_peer(kube: Kube, node: Json) -> bool:
    """A cluster's only node has nowhere to drain to."""
    return any(each["metadata"]["uid"] != node["metadata"]["uid"] for each in kube.list("Node"))


def _activate(request: Request, *, restart: bool) -> None:
    from kubeloft.ops import node  # Slow to import, and a new node does not need it.

    ca, name = Pair(**request["cluster"]["ca"]), f"system:node:{request['name']}"
    client = ca.issue(name, "system:nodes", timedelta(days=1))  # The kubelet renews it itself.
    values = {"CLIENT_PEM": client.cert + client.key, "RESTART": "yes" if restart else ""}
    node.run(request["login"], "activate", values, 2 * request["rollout"]["readySeconds"] + 900)


def _reboot(kube: Kube, request: Request) -> None:
    from kubeloft.ops import ssh

    name, seconds = request["name"], request["rollout"]["readySeconds"] + 600
    # When systemd started, as machines that share a kernel also share its boot id.
    started = "cat >/dev/null; systemctl show -P UserspaceTimestamp"
    before = ssh.run(request["login"], started)
    with suppress(ssh.Unreachable):
        ssh.run(request["login"], "cat >/dev/null; systemctl reboot")

    def back() -> None:
        if ssh.run(request["login"], started, seconds=20) == before:
            raise NotYet("it has not gone down")

    until(f"{name} to reboot", seconds, back, tolerate=(KubeloftError,))
    kube.patience = seconds
    # Its old status may still say Ready: wait for two heartbeats from the new kubelet.
    for _ in range(2):
        last = _heartbeat(kube, name)
        until(f"the kubelet of {name}", seconds, lambda last=last: _beats(kube, name, last))  # type: ignore[misc]
    if request["etcd"]:
        until(f"the etcd member of {name}", seconds, lambda: _member_alive(kube, name))


def _heartbeat(kube: Kube, name: str) -> str:
    return str((kube.get("Lease", name, "kube-node-lease") or {}).get("spec"))


def _beats(kube: Kube, name: str, last: str) -> None:
    if _heartbeat(kube, name) == last:
        raise NotYet("it sends no heartbeat")


def _member_alive(kube: Kube, name: str) -> None:
    if not any(each.alive for each in Etcd(kube).members() if each.name == name):
        raise NotYet("it does not answer")


def _await_ready(kube: Kube, request: Request) -> None:
    name = request["name"]

    def look() -> None:
        node = kube.get("Node", name) or {}
        version = node.get("status", {}).get("nodeInfo", {}).get("kubeletVersion")
        if version != "v" + request["versions"]["kubeletVersion"]:
            raise NotYet(f"it reports the kubelet {version}")
        message = condition(node, "Ready").get("message", "it reports nothing")
        if not is_ready(node) and (request["network"] or "network" not in message):
            raise NotYet(message)

    try:
        until(f"{name} to be Ready", request["rollout"]["readySeconds"], look)
    except KubeloftError as error:
        raise KubeloftError(str(error), *_stuck_pods(kube, name)) from None


def _stuck_pods(kube: Kube, name: str) -> list[str]:
    return [
        f"{pod['metadata']['name']}: {waiting.get('reason')} {waiting.get('message', '')}"
        for pod in kube.list("Pod", SYSTEM, fields={"spec.nodeName": name})
        for key in ("initContainerStatuses", "containerStatuses")
        for container in pod["status"].get(key, ())
        if (waiting := container["state"].get("waiting"))
    ]


def _label(kube: Kube, request: Request) -> None:
    """Set the stack's labels and taints, drop those it once had, and leave everyone else's."""
    taints = request["taints"]
    wanted = {
        "labels": sorted(request["labels"]),
        "taints": [[t["key"], t["effect"]] for t in taints],
    }

    def attempt() -> None:
        node = kube.get("Node", request["name"]) or {}
        meta, before = node["metadata"], json.dumps(node, sort_keys=True)
        had = json.loads(meta.setdefault("annotations", {}).get(_MANAGED, json.dumps(wanted)))
        kept = {key: value for key, value in meta["labels"].items() if key not in had["labels"]}
        meta["labels"] = kept | request["labels"]
        meta["annotations"][_MANAGED] = json.dumps(wanted)
        ours = had["taints"] + wanted["taints"]
        others = [t for t in node["spec"].get("taints", ()) if [t["key"], t["effect"]] not in ours]
        node["spec"]["taints"] = others + taints
        if json.dumps(node, sort_keys=True) != before and not kube.replace("Node", node):
            raise NotYet("others keep changing it")

    until(f"{request['name']} to take its labels", 60, attempt)
