"""Wait for a new cluster's API, and for its CoreDNS."""

from collections.abc import Sequence

from kubeloft.clients.kube import SYSTEM, Json, Kube, is_ready
from kubeloft.errors import KubeloftError
from kubeloft.lifecycle.drain.pods import is_ending, is_pinned_dns
from kubeloft.lifecycle.requests import Api
from kubeloft.ops.requests import Wait
from kubeloft.waiting import GaveUp, NotYet, until

_DNS = {"k8s-app": "kube-dns"}


def api(request: Api) -> None:
    """The Kubernetes provider tries the API once, and a cloud's new balancer takes minutes."""
    kube, absent = Kube.minted(request["cluster"]), request.get("absent")
    kube.patience = 20 if absent else max(600, request["seconds"])
    try:
        kube.get("Namespace", SYSTEM)
    except GaveUp as error:
        if not absent:
            raise
        raise KubeloftError(
            f"{', '.join(absent)} was to start this cluster, and has left the stack before the API "
            f"ever answered ({error}). No run has finished, so run `pulumi destroy` and start anew."
        ) from None


def dns(request: Wait) -> None:
    kube = Kube.minted(request["cluster"])

    def look() -> list[Json]:
        pods = kube.list("Pod", SYSTEM, labels=_DNS)
        if not any(map(is_ready, pods)):
            causes = (c.get("message") for p in pods for c in p["status"].get("conditions", ()))
            raise NotYet(next(filter(None, causes), "it has no pod"))
        return [each for each in pods if not is_ending(each)]

    _spread(kube, until("CoreDNS to be Ready", request["seconds"], look))


def dns_rollout(request: Wait) -> None:
    """The old pods go on answering while new ones crash, so nothing else would notice."""
    kube = Kube.minted(request["cluster"])

    def look() -> None:
        found = kube.get("Deployment", "coredns", SYSTEM) or {}
        status, pods = found.get("status", {}), kube.list("Pod", SYSTEM, labels=_DNS)
        # A dead node keeps its pod for minutes, and that is no fault of the settings.
        stuck = [p for p in pods if not (is_ready(p) or is_ending(p) or _is_lost(kube, p))]
        for pod in stuck:
            raise NotYet(f"{pod['metadata']['name']}: {_cause(pod)}")
        seen = status.get("observedGeneration") == found.get("metadata", {}).get("generation")
        if not (found and seen and status.get("updatedReplicas") == status.get("replicas")):
            raise NotYet("its old pods are being replaced")

    try:
        until("CoreDNS to take the settings of `dns`", request["seconds"], look)
    except GaveUp as error:
        logs = f"`kubectl -n {SYSTEM} logs -l k8s-app=kube-dns` shows why it does not start."
        raise KubeloftError(str(error), logs) from None


def _is_lost(kube: Kube, pod: Json) -> bool:
    node = pod["spec"].get("nodeName")
    return bool(node) and not is_ready(kube.get("Node", node) or {})


def _cause(pod: Json) -> str:
    status = pod["status"]
    waiting = (each["state"].get("waiting", {}) for each in status.get("containerStatuses", ()))
    causes = (each.get("message") for each in (*waiting, *status.get("conditions", ())))
    return next(filter(None, causes), "it is not Ready")


def _spread(kube: Kube, pods: Sequence[Json]) -> None:
    """Both replicas start on the first node that is Ready. A new one prefers another node."""
    if len(pods) < 2 or len({each["spec"].get("nodeName") for each in pods}) > 1:
        return
    wanted = pods[0]["spec"]["nodeSelector"] if is_pinned_dns(pods[0]) else None
    if len(kube.list("Node", labels=wanted)) > 1:
        kube.delete("Pod", min(pods, key=is_ready)["metadata"]["name"], SYSTEM)
