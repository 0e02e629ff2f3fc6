"""Failures that are the lab's and not kubeloft's. docs/conformance.md lists the same."""

from dataclasses import dataclass

from conformance.reports import Result


@dataclass(frozen=True)
class Cause:
    test: str  # Part of the test's name.
    message: str  # Part of its failure, so that it is not excused when it fails in another way.
    reason: str

    def explains(self, result: Result) -> bool:
        return self.test in result.name and self.message in result.message


ON_THE_LAB: tuple[Cause, ...] = (
    Cause(
        "should not write to root filesystem",
        "/file: Read-only file system",
        "it wants BusyBox's words for the refusal, and the stand-in's shell is bash",
    ),
)
