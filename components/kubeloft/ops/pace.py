"""The stack's `rollout`, kept in the cluster for nodes that have left the stack.

Their steps hold the values of the last run that had them, so no edit could force their drain.
"""

import json
from collections.abc import Mapping
from typing import Any

from kubeloft.ops.kube import SYSTEM, Kube

_NAME = "kubeloft-rollout"


def store(kube: Kube, rollout: Mapping[str, Any]) -> None:
    data = {"data": {"rollout": json.dumps(rollout, sort_keys=True)}}
    if not kube.create("ConfigMap", {"metadata": {"name": _NAME, "namespace": SYSTEM}, **data}):
        kube.patch("ConfigMap", _NAME, data, SYSTEM)


def current(kube: Kube, stored: Mapping[str, Any]) -> dict[str, Any]:
    """The cluster has none until `rollout` first changes."""
    found = kube.get("ConfigMap", _NAME, SYSTEM)
    return {**stored, **(json.loads(found["data"]["rollout"]) if found else {})}
