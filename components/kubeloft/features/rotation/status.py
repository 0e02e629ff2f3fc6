"""How far a rotation has come, for `kubeloft status`."""

import json
from collections.abc import Sequence

from kubeloft.clients.kube import Json, Kube, label, qualified
from kubeloft.features.rotation import stages
from kubeloft.features.rotation.steps import TOKENS, behind


def report(kube: Kube, nodes: list[Json], resources: Sequence[Json]) -> Json | None:
    """By the state and the Nodes, as the stack file may be a stage ahead."""
    begun = _recorded(resources, "skew", "environment", "KUBELOFT_ROTATION")
    if not (stage := int(begun or 0)):
        return None
    other = [n["metadata"]["name"] for n in nodes if int(label(n, "rotation") or 0) > stage]
    waiting = sorted([*behind(nodes, stage), *other])
    settled = json.loads(_recorded(resources, "settled", "stdin") or "{}")
    if not waiting and settled.get("rotation") != stage:
        waiting = ["its last steps"]
    return {
        "generation": stages.newest(stage),
        "stage": stages.name(stage),
        "next": stages.name(stage + 1) if stage % 3 and not waiting else None,
        "waitingFor": waiting,
        "tokenSecrets": sorted(map(qualified, kube.list("Secret", "*", fields=TOKENS))),
    }


def _recorded(resources: Sequence[Json], name: str, *path: str) -> str:
    own = (each for each in resources if each["urn"].endswith(f"::cluster-{name}"))
    value = next(own, {}).get("inputs", {})
    for key in path:
        value = (value or {}).get(key)
    return str(value or "")
