"""A drained node's volumes: those that must detach, and those that cannot move."""

from kubeloft.clients.kube import Kube, is_ready
from kubeloft.errors import KubeloftError
from kubeloft.lifecycle.drain import pods
from kubeloft.waiting import NotYet, say, until

_DETACH_SECONDS = 120
_HOSTNAME = "kubernetes.io/hostname"


def await_detach(kube: Kube, name: str, seconds: float) -> None:
    """Wait while the kubelet still runs, since it must report each volume as unmounted.

    Without that report, the controller waits six minutes before it detaches the volume.
    """

    def look() -> None:
        attached = {
            each["spec"]["source"].get("persistentVolumeName")
            for each in kube.list("VolumeAttachment")
            if each["spec"]["nodeName"] == name
        } - {None}
        if not attached or not is_ready(kube.get("Node", name) or {}):
            return
        if lingering := attached - _in_use(kube, name):
            raise NotYet(f"{', '.join(sorted(lingering)[:5])} did not detach")

    try:
        until(f"the volumes of {name} to detach", min(seconds, _DETACH_SECONDS), look)
    except KubeloftError as error:  # Its pods have gone, so keeping the node would not help them.
        say(f"{error}; going on, but pods that need them may be slow to start")


def announce_local(kube: Kube, name: str) -> None:
    """For a node that leaves. `explain` says this beforehand, but `pulumi up` may be run alone."""
    for volume in kube.list("PersistentVolume"):
        spec = volume["spec"]
        terms = spec.get("nodeAffinity", {}).get("required", {}).get("nodeSelectorTerms", ())
        rules = [rule for term in terms for rule in term.get("matchExpressions", ())]
        bound = volume.get("status", {}).get("phase") == "Bound"
        if bound and {"key": _HOSTNAME, "operator": "In", "values": [name]} in rules:
            claim = "{namespace}/{name}".format_map(spec["claimRef"])
            say(
                f"warning: the volume of the claim {claim} is on {name}, which leaves; a pod "
                "that mounts it can run on no other node"
            )


def _in_use(kube: Kube, name: str) -> set[str]:
    """The PersistentVolumes of the pods that stay, such as a DaemonSet's."""
    claims = (
        kube.get("PersistentVolumeClaim", claim, pod["metadata"]["namespace"])
        for pod in filter(pods.is_running, kube.list("Pod", "*", fields={"spec.nodeName": name}))
        for claim in pods.claims(pod)
    )
    return {each["spec"].get("volumeName", "") for each in claims if each}
