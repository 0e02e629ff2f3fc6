"""Runs the chosen benchmarks, and prints each ratio's median and range."""

import os
import socket
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle, permutations
from pathlib import Path
from typing import Any, Literal, get_args

import cyclopts

from bench import changes, distance, maxima, processes, timeline
from kubeloft.cli.setup import prepare
from tests.support import release as first_release
from tests.support.clusters import Stack, pools

Figures = Iterator[tuple[str, float]]
_ORDERS = cycle(permutations(["kubeloft", "the plain script"]))
_VERSIONS = cycle(permutations(["today", "the first release"]))
_IDLE = """
import pulumi
from pulumi_command import local

for node in range(pulumi.Config("kubeloft").require_object("pools")["apps"]["count"]):
    last = []
    for step, size in enumerate(SIZES):
        stdin, opts = pulumi.Output.secret("x" * size), pulumi.ResourceOptions(depends_on=last)
        last = [local.Command(f"{node}-{step}", stdin=stdin, opts=opts)]
"""
_PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


Change = Literal["reconfigure", "replace", "upgrade", "crash", "destroy"]
Other = Literal[
    "versus", "release", "create", "scale", "checkpoints", "engine", "elastic", "elastic_state"
]


def main(*names: Change | Other, repeat: int = 3) -> None:
    found = defaultdict(list)
    every = (versus, release, create, scale, checkpoints, engine, elastic, elastic_state)
    chosen = [each for each in every if each.__name__ in (names or ("versus", "create"))]
    if wanted := [each for each in names if each in get_args(Change)]:
        chosen.append(lambda: day_two(wanted))
    for _ in range(repeat):
        for each in chosen:
            for label, value in each():
                print(f"{label}: {value:.2f}", flush=True)
                found[label].append(value)
    print("\n| Measure | Median | Range |\n| --- | --- | --- |")
    for label, values in found.items():
        low, middle, high = min(values), statistics.median(values), max(values)
        print(f"| {label} | {middle:.2f} | {low:.2f} to {high:.2f} |")


def create() -> Figures:
    with _stack(pools=pools(3, 2)) as stack:
        run = stack.up()
        before = changes.state(stack)
        print(*timeline.draw(run.events, changes.resources(stack)), sep="\n")
        yield "Create 3 + 2, s", run.seconds
        yield "No change / create", _grow(stack, 2) / run.seconds
        added = _grow(stack, 3)
        yield "Add a worker / create", added / run.seconds
        yield "State for one worker, kB", (len(changes.state(stack)) - len(before)) / 1000
        _grow(stack, 9)
        yield "No change on 12 nodes / create", _grow(stack, 9) / run.seconds
        yield "Add a worker to 12 nodes / to 5", _grow(stack, 10) / added
    with _stack(pools=pools(3, 2)) as stack, distance.away(stack.config["name"], 0.1):
        yield "Create at 100 ms / create", stack.up().seconds / run.seconds
        start = time.monotonic()
        socket.create_connection((stack.nodes["apps-1"]["address"], 22)).close()
        yield "Round trip in that run, ms", 1000 * (time.monotonic() - start)


def versus() -> Figures:
    yield from day_two([])


def day_two(names: list[str]) -> Figures:
    """The two sides take turns to go first."""
    sides = {"kubeloft": changes.by_kubeloft, "the plain script": changes.by_script}
    figures: dict[str, dict[str, float]] = defaultdict(dict)
    first = {"version": changes.FIRST_VERSION} if "upgrade" in names else {}
    for side in next(_ORDERS):
        with _stack(pools=pools(3, 2), **first) as stack:
            changes.fill_bundle(stack)
            for label, value in sides[side](stack, names):
                figures[side][label] = value
                yield f"By {side}: {label}", value
    ours, theirs = (figures[side] for side in sides)
    for name in (each for each in ("create", *names) if each in theirs):
        yield f"{name} / plain script", ours[name] / theirs[name]
    for label in (each for each in ours if each == "reconfigure" or each.startswith("crash")):
        yield f"{label} / create", ours[label] / ours["create"]


def release() -> Figures:
    """Today's code beside the first release's. The two take turns to go first."""
    created, idle = {}, {}
    for side in next(_VERSIONS):
        with _stack(pools=pools(3, 2)) as stack:
            prepare(stack.plan)
            if side != "today":
                stack.environment["PYTHONPATH"] = str(first_release.source())
            stack.run("pulumi", "preview")  # Compiles the imports.
            created[side] = _grow(stack, 2)
            idle[side] = statistics.median(_grow(stack, 2) for _ in range(3))
        yield f"Create 3 + 2 by {side}, s", created[side]
        yield f"No change by {side}, s", idle[side]
    yield "Create / the first release's", created["today"] / created["the first release"]
    yield "No change / the first release's", idle["today"] / idle["the first release"]


def scale() -> Figures:
    yield from _previews("Preview", "env", "PULUMI_SKIP_CHECKPOINTS=true", "pulumi", "preview")


def checkpoints() -> Figures:
    yield from _previews("Preview with checkpoints", "pulumi", "preview")


def _previews(label: str, *command: str) -> Figures:
    taken, network = [], {"pods": "10.128.0.0/14", "nodes": "10.213.0.0/22"}
    for count in (50, 500):
        with _stack(pools=pools(3, count - 3), network=network) as stack:
            before = processes.children_seconds()
            run = stack.run("python", "-c", _PEAK, *command, seconds=7200)
            taken.append({"s": run.seconds, "CPU s": processes.children_seconds() - before})
            yield from ((f"{label}, {count} nodes, {k}", each) for k, each in taken[-1].items())
            yield f"{label}, {count} nodes, largest process, MB", int(run.stdout.split()[-1]) / 1e3
    few, many = taken
    yield from ((f"{label}, 500 / 50, in {unit}", many[unit] / few[unit]) for unit in few)


def engine() -> Figures:
    """Five steps a node that do nothing. The largest case is left out, as it takes too long."""
    sizes = {"empty": [0] * 5, "a worker's": [900, 14000, 2200, 700, 2400]}
    for count, kind in ((100, "empty"), (100, "a worker's"), (500, "empty")):
        with _stack(program=f"SIZES = {sizes[kind]}{_IDLE}", pools=pools(1, count)) as stack:
            before = processes.children_seconds()
            run = stack.run("pulumi", "up", "--yes", "--skip-preview", seconds=7200)
            label = f"Engine alone, {count} nodes, {kind} inputs"
            yield f"{label}, s", run.seconds
            yield f"{label}, CPU s", processes.children_seconds() - before


def elastic() -> Figures:
    """Bare previews of a new stack, as in `checkpoints`."""
    with _stack(pools=maxima.pools(maxima.SMALL), network=maxima.NETWORK) as stack:

        def measure(most: int) -> dict[str, float]:
            stack.config["pools"] = maxima.pools(most)
            stack.write()
            return maxima.timed("First preview", lambda: stack.run("pulumi", "preview"))

        stack.run("pulumi", "preview")  # Compiles the imports.
        yield from maxima.compared(measure, pairs=4)


def elastic_state() -> Figures:
    """One real cluster, since only its steps give the state its real size."""
    with _stack(pools=maxima.pools(maxima.SMALL), network=maxima.NETWORK) as stack:

        def measure(most: int) -> dict[str, float]:
            if stack.config["pools"] != maxima.pools(most):
                stack.config["pools"] = maxima.pools(most)
                stack.pulumi("up")
            preview = ("pulumi", "preview", "--expect-no-changes")
            seconds = maxima.timed("Preview of no change", lambda: stack.run(*preview))
            return seconds | {"State, kB": len(changes.state(stack)) / 1000}

        stack.up()
        yield from maxima.compared(measure, pairs=2)


@contextmanager
def _stack(**config: Any) -> Iterator[Stack]:
    with tempfile.TemporaryDirectory() as folder:
        stack = Stack(Path(folder), **config)
        try:
            yield stack
        finally:
            stack.clean_up()


def _grow(stack: Stack, workers: int) -> float:
    stack.config["pools"]["apps"]["count"] = workers
    os.sync()  # Or this run pays for the images that the last one unpacked.
    return float(stack.up().seconds)


cyclopts.run(main)
