"""A pool that may grow to 5,000 nodes, beside the same pool with a maximum of 5."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from bench.processes import children_seconds

SMALL, LARGE = 5, 5000
# Room for a roll of the larger pool, on both sides.
NETWORK = {"nodes": "10.214.0.0/18", "pods": "10.128.0.0/10"}


def pools(most: int) -> dict[str, Any]:
    control = {"role": "control-plane", "count": 1}
    return {"control": control, "apps": {"elastic": {"min": 1, "max": most}}}


def compared(measure: Callable[[int], dict[str, float]], pairs: int) -> Iterator[tuple[str, float]]:
    """Each side's median, and their ratio. The two take turns to go first."""
    found: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for pair in range(pairs):
        for most in sorted((SMALL, LARGE), reverse=pair % 2 == 1):
            for label, value in measure(most).items():
                found[label][most].append(value)
    for label, sides in found.items():
        small, large = (statistics.median(sides[most]) for most in (SMALL, LARGE))
        yield f"{label}, max {SMALL}", small
        yield f"{label}, max {LARGE}", large
        yield f"{label}, max {LARGE} / {SMALL}", large / small


def timed(label: str, run: Callable[[], object]) -> dict[str, float]:
    """Other work on the machine disturbs CPU time less than wall time."""
    start, before = time.monotonic(), children_seconds()
    run()
    return {
        f"{label}, s": time.monotonic() - start,
        f"{label}, CPU s": children_seconds() - before,
    }
