"""Refuses a stack file that would take too long to read, or that Pulumi cannot pass on."""

import json
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import yaml

from kubeloft.errors import KubeloftError

_MAX_VALUES, _MAX_DEPTH = 100_000, 50
TOO_LARGE = (
    "The stack's configuration passes 128 KiB, the most that Pulumi can hand to a program on "
    "Linux. Move large files into a package, and chart values into the chart."
)


def refuse_if_too_large(config: Mapping[str, str]) -> None:
    """Pulumi puts it all in one environment variable, as JSON."""
    text = json.dumps(config, separators=(",", ":"), ensure_ascii=False)
    if sys.platform == "linux" and len(text.encode()) > 128 * 1024:
        raise KubeloftError(TOO_LARGE)


def refuse_if_boundless(file: Path) -> None:
    """By the parser's events, which need no recursion. A syntax error is left to the reader."""
    sizes: dict[str, int] = {}  # Of each anchor's value, once that is complete.
    within: list[tuple[str | None, int]] = []  # The anchor of each open value, and `total` before.
    total = 0
    with suppress(yaml.YAMLError):
        for event in yaml.parse(file.read_bytes(), yaml.CSafeLoader):
            where = f"{file}, line {event.start_mark.line + 1 if event.start_mark else 1}"
            if isinstance(event, yaml.AliasEvent):
                if any(anchor == event.anchor for anchor, _ in within):
                    raise KubeloftError(f"{where}: *{event.anchor} is inside its own anchor.")
                total += sizes.get(str(event.anchor), 1)
            elif isinstance(event, yaml.CollectionStartEvent):
                within.append((event.anchor, total))
            elif isinstance(event, yaml.CollectionEndEvent):
                anchor, before = within.pop()
                total += 1
                sizes[str(anchor)] = total - before
            else:
                total += 1
            if total > _MAX_VALUES:
                raise KubeloftError(f"{where}: with its aliases it passes {_MAX_VALUES} values.")
            if len(within) > _MAX_DEPTH:
                raise KubeloftError(f"{where}: it is nested more than {_MAX_DEPTH} levels deep.")
