"""Everything but the nodes: Kubernetes objects, the platform's resources, and their data."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from kubeloft.explain.model import Datum, Resource
from kubeloft.explain.steps import Step

_RELEASE = "kubernetes:helm.sh/v3:Release"
_CLAIMS = "persistentVolumeClaimRetentionPolicy"
_DISKS = ("Disk", "RegionDisk", "VirtualDisk", "Volume")
_CONTENTS = {
    "Bucket": "the bucket and all in it",
    "CustomResourceDefinition": "every object of this kind",
    "Disk": "the disk and all on it",
    "Namespace": "the namespace and all in it",
    "PersistentVolume": "the volume",
    "PersistentVolumeClaim": "the claim, and perhaps its volume",
}


def changed(steps: Sequence[Step]) -> list[Resource]:
    # While the kubeconfig is not known, as in a renewal, Pulumi shows every object as updated.
    blind = all(each.changes for each in steps if each.type.startswith("kubernetes:"))
    real = [each for each in steps if each.changes and not (blind and _is_unedited(each))]
    found = [_resource(each) for each in real if each.state.get("custom")]
    return sorted(found, key=lambda each: (each.op, each.type, each.name))


def is_disk(step: Step) -> bool:
    kind = step.type.rpartition(":")[2]
    return step.name.endswith("-disk") if kind == "Command" else kind in _DISKS


def data(steps: Sequence[Step]) -> Iterator[Datum]:
    for each in (step for step in steps if step.op in ("delete", "replace")):
        kind = "Disk" if is_disk(each) else each.type.rpartition(":")[2]
        deleted = not (each.old or {}).get("retainOnDelete")
        if kind in _CONTENTS:
            yield Datum(name=each.name, what=_CONTENTS[kind], deleted=deleted)
        elif kind == "StatefulSet" and each.both("spec", _CLAIMS, "whenDeleted")[0] == "Delete":
            yield Datum(
                name=each.name, what="its claims, and perhaps their volumes", deleted=deleted
            )
        elif each.type == _RELEASE:
            for held, name in _held(each):
                yield Datum(name=f"{each.name}: {name}", what=_CONTENTS[held], deleted=deleted)


def versions(steps: Sequence[Step]) -> Iterator[tuple[str, int, str]]:
    """Each image and chart, 0 for before or 1 for after, and its version."""
    for each in (step for step in steps if step.type.startswith("kubernetes:")):
        if each.type == _RELEASE:
            names = each.both("name")
            for side, version in enumerate(each.both("version")):
                if version:
                    yield f"chart {names[side]}", side, version
        for side, containers in enumerate(each.both("spec", "template", "spec", "containers")):
            for image in _images(containers):
                name, _, tag = image.partition("@")[0].rpartition("/")[2].partition(":")
                yield f"image {name}", side, tag or "latest"


def operation(steps: Sequence[Step], types: str) -> str | None:
    """What happens, in one word, to the resources whose type matches."""
    found = {each.op for each in steps if re.search(types, each.type)}
    return "update" if len(found) > 1 else next(iter(found), None)


def _is_unedited(step: Step) -> bool:
    old, new = step.both()
    is_object = step.type.startswith("kubernetes:") and step.op == "update"
    return is_object and old == new and "[secret]" not in str(new)


def _held(release: Step) -> Iterator[tuple[str, str]]:
    """The kind and name of each object with data that a release installed last."""
    listed = ((release.old or {}).get("outputs") or {}).get("resourceNames")
    for key, names in sorted(listed.items()) if isinstance(listed, dict) else ():
        if (kind := re.split("[./]", key)[0]) in _CONTENTS:
            yield from ((kind, name) for name in names)


def _images(containers: Any) -> list[str]:
    listed = containers if isinstance(containers, list) else ()
    found = [each.get("image") for each in listed if isinstance(each, dict)]
    return [each for each in found if isinstance(each, str)]


def _resource(step: Step) -> Resource:
    if not step.type.startswith("kubernetes:"):
        return Resource(op=step.op, type=step.type, name=step.name)
    place = () if step.type == _RELEASE else ("metadata",)
    side = 0 if step.op == "delete" else 1
    names = [step.both(*place, key)[side] for key in ("namespace", "name")]
    old, new = step.both("spec", "template")
    # What a chart does with new values is not known before Helm has run.
    rolls = step.type == _RELEASE or (old is not None and (old != new or step.op == "replace"))
    return Resource(
        op=step.op,
        type=step.type.rpartition(":")[2],
        name="/".join(filter(None, names)) or step.name,
        restarts=rolls and step.op in ("update", "replace"),
    )
