"""The counts of a run, and each test that did not pass."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from conformance.causes import Cause
from conformance.reports import Result


@dataclass(frozen=True)
class Summary:
    text: str
    ok: bool  # Every selected test passed, or failed for a known cause.


def summarize(
    selected: Sequence[Result], results: Sequence[Result], causes: Sequence[Cause]
) -> Summary:
    reported = {each.name for each in results}
    absent = [Result(each.name, "not run") for each in selected if each.name not in reported]
    lines, explained, unexplained = [], 0, 0
    for result in (each for each in results if each.state != "passed"):
        lines.append(f"{result.state.upper()}: {result.name}")
        if cause := next((each for each in causes if each.explains(result)), None):
            explained += 1
            lines.append(f"  Known cause: {cause.reason}")
        else:
            unexplained += 1
            lines.append(f"  Unexplained: {textwrap.shorten(result.message, 400)}")
    lines += [f"NOT RUN: {each.name}" for each in absent]
    passed = sum(each.state == "passed" for each in results)
    lines.append(
        f"{passed} of {len(selected)} passed; {explained} failed for a known cause, "
        f"{unexplained} unexplained, {len(absent)} not run."
    )
    return Summary("\n".join(lines), not (unexplained or absent))
