"""What a pod network is known to work with: releases of Kubernetes, and kinds of machine."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, Field, field_validator

from kubeloft.model import matching
from kubeloft.needs import Facts, Part

# The version of an image whose tags have a suffix.
Build = Annotated[
    str,
    matching(r"v?\d+\.\d+\.\d+(-[-\w.]{1,64})?", "expected a version such as 1.2.3-alpine"),
    AfterValidator(lambda text: text.removeprefix("v")),
]


class Versioned(Part):
    """A network whose `version` chooses among pinned release lines."""

    product: ClassVar[str]
    key: ClassVar[str] = "cni"
    tested: ClassVar[Mapping[str, range]]  # Each line's Kubernetes minors, oldest line first.

    version: str | None = None
    allow_untested: bool = Field(
        default=False, description="Accept a Kubernetes version that upstream does not test."
    )

    @field_validator("version", mode="before")
    @classmethod
    def _as_typed(cls, value: Any) -> Any:
        """Without quotes, YAML reads 1.20 as the number 1.2."""
        if isinstance(value, float):
            return next((line for line in cls.tested if float(line) == value), value)
        return value.strip().removeprefix("v") if isinstance(value, str) else value

    def line(self, facts: Facts) -> str:
        return self.version or (self._compatible(facts) or list(self.tested))[-1]

    def problems(self, facts: Facts) -> Iterable[str]:
        if self.allow_untested or self.line(facts) in self._compatible(facts):
            return ()
        if compatible := self._compatible(facts):
            way_out = f'set `{self.key}.version: "{compatible[-1]}"`'
        else:
            newest = max(minors[-1] for minors in self.tested.values())
            way_out = f'use `version: "1.{newest}"` or another network'
        return (f"{self._mismatch(facts)}; {way_out}, or set `{self.key}.allowUntested: true`",)

    def warnings(self, facts: Facts) -> Iterable[str]:
        untested = self.allow_untested and self.line(facts) not in self._compatible(facts)
        return (self._mismatch(facts),) if untested else ()

    def _compatible(self, facts: Facts) -> list[str]:
        return [line for line, minors in self.tested.items() if facts.version.minor in minors]

    def _mismatch(self, facts: Facts) -> str:
        line = self.line(facts)
        first, last = self.tested[line][0], self.tested[line][-1]
        return (
            f"{self.key}.version: {line}{'' if self.version else ' (the default)'}: "
            f"{self.product} {line} is tested on Kubernetes 1.{first} to 1.{last}, "
            f"not on {facts.version}"
        )


def shared_kernel_warning(facts: Facts, subject: str) -> Iterable[str]:
    """The warning for a network that expects a kernel of its own."""
    if facts.fabric.shared_kernel:
        yield (
            f"{subject} has never been run on {facts.platform}, whose machines share one kernel; "
            "flannel and kube-router have"
        )
