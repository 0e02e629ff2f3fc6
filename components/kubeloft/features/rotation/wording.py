"""What `explain` and `status` say of a rotation, and of a revocation."""

from collections.abc import Iterator, Mapping
from typing import Any

from kubeloft.features.rotation import stages

_RESTARTS = (
    "etcd, the control plane and every kubelet restart in turn. Every node is drained, and its "
    "DaemonSets' pods restart."
)
_FETCH = "Everyone who has the `kubeconfig` output must fetch it again"
_EFFECTS = {
    "trust": (
        "Generation {new} of the keys is trusted beside generation {old}, which still signs.",
        f"{_FETCH} before `promote`, as must anything else that verifies the API server.",
    ),
    "promote": (
        "Generation {new} signs. Certificates and pods' tokens are reissued, Secrets are encrypted "
        "anew, and the add-ons' passwords change. This cannot be taken back.",
        "A kubeconfig from before `trust` stops working. Give out new logins from `kubeloft "
        "kubeconfig`, and tokens from new Secrets, before `distrust`.",
    ),
    "distrust": (
        "Certificates and tokens of generation {old} are refused from now on. A Secret that holds "
        "such a token gets a new one.",
        "A `kubeconfig` output from `trust` or later still works. Fetch it again, so that it "
        "stops trusting the old CA.",
    ),
}
_BEFORE = {
    "promote": "everyone has fetched the `kubeconfig` output since `trust`",
    "distrust": "nothing outside the cluster has a token or certificate from before `promote`",
}


def effects(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    """From two outlines."""
    before, stage = old.get("rotation", 0), new.get("rotation", 0)
    if stage > before:
        newest = stages.newest(stage)
        what, who = _EFFECTS[stages.name(stage)]
        yield from (what.format(new=newest, old=newest - 1), _RESTARTS, who)
    elif stage < before:
        trusted = " and ".join(map(str, stages.trusted(stage)))
        yield from (f"The last stage is taken back: generation {trusted} is trusted.", _RESTARTS)
        if stages.newest(stage) < stages.newest(before):
            yield f"{_FETCH}."
    if new.get("admin", 1) > old.get("admin", 1):
        yield f"Every earlier `kubeconfig` output is revoked. {_FETCH}."


def progress(report: Mapping[str, Any]) -> str:
    """From `rotation` in the JSON of `status`."""
    at = f"The keys are at the stage `{report['stage']}` of generation {report['generation']}."
    if report["waitingFor"]:
        return f"{at} It has not finished on {', '.join(report['waitingFor'])}: run `pulumi up`."
    if not (following := report["next"]):
        return f"{at} The rotation is over."
    tokens = report["tokenSecrets"] if following == "distrust" else ()
    copies = f" Long-lived tokens are in {', '.join(tokens)}." if tokens else ""
    return f"{at} `{following}` is safe once {_BEFORE[following]}.{copies}"
