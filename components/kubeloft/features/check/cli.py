"""`kubeloft check`."""

import sys

from kubeloft.cli import tables
from kubeloft.cli.live import Live
from kubeloft.cli.project import Stack
from kubeloft.features.check import traffic
from kubeloft.versions import PROBE_IMAGE


def check(*, stack: Stack = None, image: str = PROBE_IMAGE, seconds: float = 120) -> None:
    """Send traffic from pod to pod, to a Service by name, another node's NodePort and a hostPort.

    Parameters
    ----------
    image: A BusyBox image that the nodes can pull.
    seconds: How long the pods may take to start, and then the traffic to get through.
    """
    results = traffic.probe(Live.find(stack).kube, image, seconds)
    rows = (
        (r.kind, r.source, r.target, f"FAILED: {r.fault}" if r.fault else "ok") for r in results
    )
    tables.show(("CHECK", "FROM", "TO", "RESULT"), rows)
    sys.exit(any(each.fault for each in results))
