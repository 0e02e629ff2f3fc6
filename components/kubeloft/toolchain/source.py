"""Which of the two sources supplies Pulumi and the nodes' artifacts."""

import os
import socket
from functools import cache
from typing import Literal

from kubeloft.errors import KubeloftError

Source = Literal["upstream", "packages"]
UPSTREAM_NAME = "dl.k8s.io"


def chosen() -> Source:
    match os.environ.get("KUBELOFT_SOURCE", ""):
        case "upstream":
            return "upstream"
        case "packages":
            return "packages"
        case "":
            return "upstream" if _resolves(UPSTREAM_NAME) else "packages"
        case other:
            raise KubeloftError(
                f'KUBELOFT_SOURCE is {other!r}: set it to "upstream" or "packages", or unset it.'
            )


def described() -> str:
    """Name the chosen source and the reason for it."""
    source = chosen()
    if os.environ.get("KUBELOFT_SOURCE"):
        return f"the {source} source"
    verb = "resolves" if source == "upstream" else "does not resolve"
    return f"the {source} source, since {UPSTREAM_NAME} {verb} (KUBELOFT_SOURCE overrides this)"


@cache
def _resolves(name: str) -> bool:
    try:
        socket.getaddrinfo(name, 443)
    except OSError:
        return False
    return True
