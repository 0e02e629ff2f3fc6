"""etcd's flags against the plan, and against what kubeadm and kubeloft set."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from kubeloft.settings import agree, mounts, values
from kubeloft.settings.fixed import ETCD_DATA, SNAPSHOT_COUNT
from kubeloft.settings.given import Finding, Flags, Setting

if TYPE_CHECKING:
    from kubeloft.plan import Plan

_FILES = {
    "cert-file": "server.crt",
    "key-file": "server.key",
    "peer-cert-file": "peer.crt",
    "peer-key-file": "peer.key",
    "peer-trusted-ca-file": "ca.crt",
    "trusted-ca-file": "ca.crt",
}
_RISKS: dict[str, tuple[agree.Default, str]] = {
    "client-cert-auth": (True, "kubeadm has etcd ask every client for a certificate"),
    "config-file": ("", "etcd then ignores every flag of kubeadm's and kubeloft's"),
    "force-new-cluster": (False, "each member would drop the others at every start"),
    "peer-client-cert-auth": (True, "kubeadm has etcd ask every peer for a certificate"),
}
_PER_MEMBER = ("name", "initial-advertise-peer-urls", "advertise-client-urls")


def findings(plan: "Plan", flags: Flags) -> Iterator[Finding]:
    yield from mounts.of_etcd(flags)
    yield from agree.own_files(flags, {k: f"{agree.PKI}/etcd/{v}" for k, v in _FILES.items()})
    yield from agree.risks(flags, _RISKS)
    yield from _listeners(plan, flags)
    yield from _renamed(plan, flags)
    for name in _PER_MEMBER:
        if flag := flags.get(name):
            yield flag.judge(
                len(plan.etcd_members) > 1 and name != "advertise-client-urls",
                "every member of `pools` would get it in place of its own, even a later one",
            )
    for name in ("initial-cluster", "initial-cluster-state"):
        if flag := flags.get(name):
            yield flag.warn("kubeloft sets it for each member, from `pools`, and its value wins")
    for name, own in (("data-dir", ETCD_DATA), ("wal-dir", f"{ETCD_DATA}/member/wal")):
        if (flag := flags.get(name)) and flag.text and agree.differs(flag, own):
            mounted = mounts.within(flag.text, ETCD_DATA)
            cause = "snapshots, restores and repairs use" if mounted else "its pod mounts only"
            yield flag.judge(
                not mounted, f"{cause} {ETCD_DATA}", "remove it, and mount a disk there"
            )
    flag = flags.get("snapshot-count")
    if flag and (flag.number or 0) > SNAPSHOT_COUNT:
        yield flag.warn(
            f"kubeloft sets {SNAPSHOT_COUNT}, since a young etcd 3.6 cluster that restarts "
            "before its first snapshot can miscount its voters"
        )


def _listeners(plan: "Plan", flags: Flags) -> Iterator[Finding]:
    for name, port in (("listen-client-urls", 2379), ("listen-peer-urls", 2380)):
        if (flag := flags.get(name)) and not any(
            map(values.is_everywhere, hosts := _hosts(flag, "https", port))
        ):
            alone = port == 2380 and len(plan.etcd_members) == 1
            yield flag.judge(
                not hosts and not alone,
                f"the firewall and the other nodes use port {port} at each member's address",
                f"remove it, or list https://0.0.0.0:{port}",
            )
    if flag := flags.get("listen-metrics-urls"):
        hosts = _hosts(flag, "http", 2381)
        if any(map(values.is_everywhere, hosts)):
            return
        if not any(map(values.is_loopback, hosts)):
            yield flag.refuse(
                "kubeloft probes http://localhost:2381",
                "remove it; `monitoring: true` opens it to pods",
            )
        elif plan.spec.monitoring:
            yield agree.hidden_metrics(flag, "port 2381 at the node's address")


def _hosts(flag: Setting, scheme: str, port: int) -> list[str]:
    """Where the flag's URLs listen on that port. etcd keeps only the last of a repeated flag."""
    urls = (each.strip().partition("://") for each in flag.text.split(","))
    found = [values.host_and_port(rest) for own, _, rest in urls if own == scheme]
    return [host for host, own in found if own == str(port)]


def _renamed(plan: "Plan", flags: Flags) -> Iterator[Finding]:
    """etcd 3.6 refuses a setting that it gets in both its old form and its new."""
    old, new = "experimental-watch-progress-notify-interval", "watch-progress-notify-interval"
    early = plan.version.minor == 33
    kubeadms, other = (old, new) if early else (new, old)
    if other in flags and plan.version.minor < 37:
        cause = f"etcd refuses it beside `{kubeadms}`, which kubeadm sets"
        yield flags[other].refuse(cause, "use that name")
    gates, check = flags.get("feature-gates"), "experimental-initial-corrupt-check"
    if early and gates and "InitialCorruptCheck" in gates.text:
        cause = f"etcd refuses InitialCorruptCheck beside `{check}`, which kubeadm sets"
        yield gates.refuse(cause, "use that flag")
    elif not early and check in flags and not gates and plan.version.minor < 37:
        cause = "etcd refuses it beside the gate InitialCorruptCheck, which kubeadm sets"
        yield flags[check].refuse(cause, "use `feature-gates`")
