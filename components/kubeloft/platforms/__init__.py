"""The platforms, each in its own folder with a `build` that satisfies `infra.Platform`."""

from importlib import import_module
from typing import cast

from kubeloft.errors import KubeloftError
from kubeloft.infra import Platform


def load(kind: str) -> Platform:
    """Import the chosen platform alone: a cloud's SDK is large, and an extra."""
    if kind == "custom":
        raise KubeloftError(
            "platform.kind: 'custom' is for programs; pass `platform=` to kubeloft.Cluster"
        )
    try:
        return cast(Platform, import_module(f"kubeloft.platforms.{kind}").build)
    except ModuleNotFoundError as error:
        if not (error.name or "").startswith("pulumi_"):
            raise
        raise KubeloftError(
            f"platform.kind: {kind!r} needs the {error.name} package; add the `{kind}` extra to "
            f"kubeloft in requirements.txt and install it (`kubeloft[{kind}]`), or in a checkout "
            "run `scripts/install dev`"
        ) from None
