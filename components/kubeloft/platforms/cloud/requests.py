"""The request of the steps `reach` and `reach-again`."""

from typing import NotRequired

from typing_extensions import TypedDict

from kubeloft.ops.requests import Connection


class Reach(TypedDict):
    seed: str
    generation: int
    machine: str
    host: str
    port: int
    proxy: NotRequired[Connection | None]
    earlier: NotRequired[list[str]]  # The seeds before `seed`.
