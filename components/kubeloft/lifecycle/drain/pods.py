"""Which pods a drain moves, what it costs them and what holds them. `explain` asks here too."""

from collections.abc import Iterable, Iterator, Mapping

from kubeloft.clients.kube import SYSTEM, Json

CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
# By the words of `rollout.protect`.
LOSSES = {
    "barePods": "has no controller to start it again",
    "emptyDir": "has data in an emptyDir volume",
}
_EXPENDABLE = "cluster-autoscaler.kubernetes.io/safe-to-evict"


def is_running(pod: Json) -> bool:
    return pod["status"].get("phase") not in ("Succeeded", "Failed")


def is_ending(pod: Json) -> bool:
    return "deletionTimestamp" in pod["metadata"]


def stays(pod: Json) -> bool:
    """As with `kubectl drain`, a DaemonSet's pods and static pods do."""
    return controller(pod) in ("DaemonSet", "Node")


def movable(pods: Iterable[Json], *, sole_control_plane: bool) -> list[Json]:
    """CoreDNS that is pinned to the only control-plane node has nowhere else to go."""
    found = [pod for pod in pods if is_running(pod) and not stays(pod)]
    return [pod for pod in found if not (sole_control_plane and is_pinned_dns(pod))]


def is_pinned_dns(pod: Json) -> bool:
    dns = pod["metadata"].get("labels", {}).get("k8s-app") == "kube-dns"
    return dns and CONTROL_PLANE in pod["spec"].get("nodeSelector", {})


def is_bare(pod: Json) -> bool:
    return controller(pod) is None


def losses(pod: Json) -> list[str]:
    """The keys of LOSSES that are true of it: the cases that `kubectl drain` has flags for."""
    meta, spec = pod["metadata"], pod["spec"]
    if is_ending(pod) or meta.get("annotations", {}).get(_EXPENDABLE) == "true":
        return []
    # The cluster's own add-ons keep only sockets and caches there.
    critical = meta["namespace"] == SYSTEM and "system-" in spec.get("priorityClassName", "")
    addon = critical or "kubeloft.io/config" in meta.get("annotations", {})
    scratch = any("emptyDir" in each for each in spec.get("volumes") or ())
    return [*["barePods"] * is_bare(pod), *["emptyDir"] * (scratch and not addon)]


def budgets_of(pod: Json, budgets: Iterable[Json]) -> list[Json]:
    meta = pod["metadata"]
    return [
        each
        for each in budgets
        if each["metadata"]["namespace"] == meta["namespace"]
        and selects(each["spec"].get("selector"), meta.get("labels", {}))
    ]


def selects(selector: Json | None, labels: Mapping[str, str]) -> bool:
    """An empty label selector matches everything, and a missing one nothing."""
    if selector is None:
        return False
    exact = selector.get("matchLabels", {}).items() <= labels.items()
    return exact and all(holds(each, labels) for each in selector.get("matchExpressions", ()))


def holds(requirement: Json, labels: Mapping[str, str]) -> bool:
    value, values = labels.get(requirement["key"]), list(requirement.get("values") or ())
    operator: str = requirement["operator"]
    if operator in ("In", "NotIn"):
        return (value in values) == (operator == "In")
    if operator in ("Exists", "DoesNotExist"):
        return (value is not None) == (operator == "Exists")
    if not (value and value.isdigit() and values[0].isdigit()):
        return False
    return int(value) > int(values[0]) if operator == "Gt" else int(value) < int(values[0])


def claims(pod: Json) -> Iterator[str]:
    for volume in pod["spec"].get("volumes") or ():
        if "persistentVolumeClaim" in volume:
            yield volume["persistentVolumeClaim"]["claimName"]
        elif "ephemeral" in volume:
            yield f"{pod['metadata']['name']}-{volume['name']}"


def controller(pod: Json) -> str | None:
    owners = pod["metadata"].get("ownerReferences", ())
    return next((each["kind"] for each in owners if each.get("controller")), None)
