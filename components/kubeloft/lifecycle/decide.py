"""The rules of a rollout, as pure functions. The steps act on them, and `explain` prints them."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

from kubeloft.errors import KubeloftError
from kubeloft.versions import Version

if TYPE_CHECKING:
    from kubeloft.clients.etcd import Member


class Settings(NamedTuple):
    """What a node has, or should have."""

    kubelet: str
    containerd: str
    digest: str | None  # Of its files, or None if that is not known.
    reboot: int
    pinning: str = ""  # A digest of how the kubelet pins CPUs and memory; empty if it does not.
    update: int = 0  # `os.update`.
    rotation: int = 0  # The stage of the cluster's keys.


class Actions(NamedTuple):
    reconfigure: bool  # Install the staged files, and restart the units that use them.
    drain: bool
    reboot: bool
    restart_static_pods: bool
    repin: bool  # Remove the kubelet's saved CPU and memory assignments.
    update: bool = False  # Upgrade the packages. Only then does the system say if it must reboot.
    restart_pods: bool = False  # Also those that a drain leaves, since all have read the old keys.


def decide(has: Settings, wants: Settings, *, role: str, alone: bool) -> Actions:
    """What brings a node in service to `wants`. A cluster's only node has nowhere to drain to."""
    reboot = wants.reboot > has.reboot
    upgrade = (has.kubelet, has.containerd) != (wants.kubelet, wants.containerd)
    # A kubelet of another minor takes the static pods for new ones. It would start those beside
    # the old ones, and kill these without grace, or not at all while it cannot reach the API.
    new_minor = has.kubelet.split(".")[:2] != wants.kubelet.split(".")[:2]
    reconfigure = has.digest is None or has.digest != wants.digest
    # A kubelet does not start on assignments that were made under other settings.
    repin = reconfigure and has.pinning != wants.pinning
    rekey = has.rotation != wants.rotation
    return Actions(
        reconfigure=reconfigure or rekey,
        drain=(reboot or upgrade or repin or rekey) and not alone,
        reboot=reboot,
        restart_static_pods=new_minor and role != "worker",
        repin=repin,
        update=wants.update > has.update,
        restart_pods=rekey,
    )


def with_reboot(actions: Actions, *, alone: bool) -> Actions:
    """After an update at which the system asks for one."""
    return actions._replace(reboot=True, drain=not alone)


def stopped_with_etcd(role: str) -> list[str]:
    """An API server would hold its clients' requests while its node's etcd is away."""
    return ["kube-apiserver"] if role == "control-plane" else []


def restarted_pods(changed: Sequence[str], role: str) -> list[str]:
    """The static pods that restart when the manifests of `changed` do."""
    first = ["etcd", *stopped_with_etcd(role)] if "etcd" in changed else []
    return list(dict.fromkeys([*first, *changed]))


def step_seconds(ready_seconds: int) -> int:
    """The limit of a step on a node: it may wait five times for static pods, and roll four back."""
    return 3600 + 10 * ready_seconds


def oldest_upgradable(wanted: Version) -> Version:
    """Kubernetes' version skew policy lets API servers move by one minor at a time."""
    return Version(wanted.major, wanted.minor - 1, 0)


def upgrade_problem(old: Version, new: Version) -> str | None:
    """Say why a cluster at `old` cannot go straight to `new`."""
    if new < old:
        return f'Kubernetes cannot be downgraded from {old}; set it to "{old}" or later'
    if old < oldest_upgradable(new):
        return f'an upgrade from {old} cannot skip a minor; go to "1.{old.minor + 1}" first'
    return None


def has_quorum(healthy: int, voters: int) -> bool:
    return healthy > voters // 2


def tolerates_a_restart(voters: int) -> bool:
    """If not, the API pauses. That is allowed, since such a cluster could otherwise not change."""
    return has_quorum(voters - 1, voters)


def require_quorum(members: Collection["Member"], name: str, *, leaving: bool) -> None:
    """Refuse to restart or remove the etcd member `name` if the others would lose quorum."""
    voters = [each for each in members if each.voter]
    rest = [each for each in voters if each.name != name]
    if len(rest) == len(voters):
        return
    if leaving and not rest:
        raise KubeloftError(
            f"{name} is the last etcd member, and holds all of the cluster's data; add another "
            "control-plane node first, or use `pulumi destroy`"
        )
    size = len(rest) if leaving else len(voters)
    if (leaving or tolerates_a_restart(size)) and not has_quorum(sum(m.alive for m in rest), size):
        down = ", ".join(each.name for each in rest if not each.alive)
        raise KubeloftError(
            f"etcd would lose quorum without {name}, since {down} is down; bring that back, or "
            "replace it first by raising its `generation`"
        )
