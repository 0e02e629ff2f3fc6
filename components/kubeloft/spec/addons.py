"""The optional programs that the `addons` key turns on."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from kubeloft.addons.headlamp import Headlamp
from kubeloft.addons.metrics_server import MetricsServer
from kubeloft.model import Spec
from kubeloft.needs import Part


def _switch(value: Any) -> Any:
    """`true` is short for the defaults, and `false` for leaving the key out."""
    return {} if value is True else None if value is False else value


class AddonsSpec(Spec):
    metrics_server: Annotated[MetricsServer | None, BeforeValidator(_switch)] = Field(
        default=None, description="`true` or its options: `kubectl top` and autoscaling."
    )
    headlamp: Annotated[Headlamp | None, BeforeValidator(_switch)] = Field(
        default=None, description="`true` or its options: a web UI."
    )

    @property
    def chosen(self) -> tuple[Part, ...]:
        return tuple(each for each in (self.metrics_server, self.headlamp) if each is not None)
