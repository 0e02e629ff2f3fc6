"""Reads Ginkgo's JSON reports."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Result:
    name: str
    state: str  # Ginkgo's: passed, failed, skipped, timedout, interrupted and so on.
    message: str = ""
    labels: frozenset[str] = frozenset()


def read(path: Path) -> list[Result]:
    """The tests that were selected, and whatever failed around them, such as the suite's set-up."""
    if not path.exists():
        return [Result(path.stem, "failed", f"Ginkgo wrote no report; see {path.stem}.log")]
    found = []
    for suite in json.loads(path.read_bytes()):
        for spec in suite["SpecReports"] or ():
            result = _result(spec)
            # Only a test that skips itself gives a reason.
            left_out = result.state in ("skipped", "pending") and not result.message
            if not left_out and (spec["LeafNodeType"] == "It" or result.state != "passed"):
                found.append(result)
        for reason in suite.get("SpecialSuiteFailureReasons") or ():
            found.append(Result(path.stem, "failed", reason))
    return found


def _result(spec: dict[str, Any]) -> Result:
    texts = [*(spec["ContainerHierarchyTexts"] or ()), spec["LeafNodeText"]]
    labels = [*(spec["ContainerHierarchyLabels"] or ()), spec["LeafNodeLabels"]]
    failure = spec.get("Failure", {})
    return Result(
        " ".join(filter(None, texts)) or spec["LeafNodeType"],
        spec["State"],
        failure.get("ForwardedPanic") or failure.get("Message", ""),
        frozenset(label for level in labels for label in level or ()),
    )
