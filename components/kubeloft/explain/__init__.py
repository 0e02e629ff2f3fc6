"""What a preview means for a cluster. `read` takes the engine's own steps, and a live look."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from kubeloft.explain import cluster, resources, steps
from kubeloft.explain.live.sight import NOT_LOOKED, Sight
from kubeloft.explain.model import Report
from kubeloft.spec.limits import TOO_LARGE

_AFTERMATH = re.compile(r"preview failed|Resource monitor has terminated.*|.*program failed.*")
_NOISE = re.compile(r'^(error|warning): |Preview failed: |before hook "[^"]*" failed: ')


def read(stack: str, preview: Mapping[str, Any], sight: Sight | str = NOT_LOOKED) -> Report:
    """`preview` is the output of a successful `pulumi preview --json --show-sames`.

    `sight` is the live cluster, or why it was not looked at.
    """
    every = steps.read(preview)
    unknown = steps.unknowable(every)
    false = {each.urn for group in unknown.values() for each in group}
    every = [each for each in every if each.urn not in false]
    unsure = [
        f"{name}: its objects cannot be previewed while the kubeconfig changes. `pulumi preview` "
        "shows them as deleted; the run changes only those that their source does."
        for name in unknown
    ]
    groups = steps.by_cluster(every)
    outside = groups.pop(None, [])
    return Report(
        stack=stack,
        steps=sum(each.changes for each in every),
        clusters=[cluster.read(name, group, sight) for name, group in groups.items() if name],
        resources=resources.changed(outside),
        data=list(resources.data(outside)),
        warnings=[*dict.fromkeys(_messages(preview, "warning")), *unsure],
    )


def failed(stack: str, *causes: str) -> Report:
    return Report(stack=stack, errors=[_hidden(each) for each in causes])


def causes(preview: Mapping[str, Any]) -> list[str]:
    """Why a preview failed, without the errors that only follow from it."""
    errors = list(dict.fromkeys(_messages(preview, "error")))
    own = [each for each in errors if not _AFTERMATH.fullmatch(each)]
    if any(each.endswith("argument list too long") for each in own):
        return [TOO_LARGE]
    # A program that dies says why on its stderr.
    return own or [*_messages(preview, "info#err"), *errors]


def _messages(preview: Mapping[str, Any], severity: str) -> Iterator[str]:
    for each in preview.get("diagnostics") or ():
        if each.get("severity") == severity and (text := each.get("message", "").strip()):
            yield _hidden(_NOISE.sub("", text))


def _hidden(text: str) -> str:
    """The engine hides the stack's secrets. It knows nothing of a login typed into a URL."""
    return re.sub(r"://[^/\s]*@", "://[secret]@", text)
