"""Where the processor's time goes during a run, on this machine and on the lab's."""

import os
import re
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_TICKS = os.sysconf("SC_CLK_TCK")
_STEPS = "the steps"
_KINDS = {  # By command line; the first that matches.
    "Pulumi's plugins": r"^\S*pulumi-(resource|language)-(?!python-exec)",
    "the program": r"pulumi-language-python-exec",
    "Pulumi": r"^\S*pulumi ",
    "containerd": r"^\S*containerd( |$)",
    "the API servers": r"^\S*kube-apiserver ",
    "the rest of Kubernetes": r"^\S*(kubelet|etcd|kube-(controller-manager|scheduler|proxy)) ",
}


@contextmanager
def counted() -> Iterator[dict[str, float]]:
    """Fills the dict as it ends. A process that lives under 0.5 s counts with "all else"."""
    found: dict[str, float] = {}
    before, over, busy = _sample(), threading.Event(), _busy()
    last = dict(before)

    def watch() -> None:
        while not over.wait(0.5):
            last.update(_sample())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield found
    finally:
        over.set()
        watcher.join()
    ticks: Counter[str] = Counter()
    for key, value in last.items():
        ticks[key[0]] += value - before.get(key, 0)
    ticks["all else"] = _busy() - busy - ticks.total()
    found.update((kind, value / _TICKS) for kind, value in sorted(ticks.items()))


def _sample() -> dict[tuple[str, str], int]:
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # It has ended.
            line = (folder / "cmdline").read_text(errors="replace").replace("\0", " ").strip()
            if kind := next((k for k, like in _KINDS.items() if re.search(like, line)), None):
                times = [*map(int, (folder / "stat").read_text().rpartition(")")[2].split()[11:15])]
                found[kind, folder.name] = sum(times[:2])
                if "pulumi-resource-command" in line:
                    found[_STEPS, folder.name] = sum(times[2:])
    return found


def _busy() -> int:
    user, nice, system, _, _, hard, soft = map(int, Path("/proc/stat").read_text().split()[1:8])
    return user + nice + system + hard + soft


def children_seconds() -> float:
    """The CPU time of all child processes that have ended."""
    return sum(os.times()[2:4])
