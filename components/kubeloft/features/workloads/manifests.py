"""The objects in the files and folders under `manifests`, and what is wrong with them."""

import json
import os
import re
from base64 import b64decode
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from kubeloft.features.workloads import documents, folders
from kubeloft.features.workloads.kinds import CRD, Identity, inside
from kubeloft.model import DOMAIN, LABEL

PATCH = "kubeloft.io/patch"
_SUFFIXES = (".json", ".yaml", ".yml")
_MAX_OBJECTS, _MAX_OBJECT_BYTES, _MAX_PROBLEMS = 5000, 3 * 2**19, 50
# What `kubectl get -o yaml` adds. The annotation repeats a Secret's data.
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_FROM_THE_SERVER = ("creationTimestamp", "generation", "managedFields", "resourceVersion", "uid")


@dataclass(frozen=True)
class Manifest:
    identity: Identity
    body: dict[str, Any]
    place: str  # Its file and line.

    @property
    def asks_to_patch(self) -> bool:
        return bool(inside(self.body, "metadata", "annotations", PATCH) == "true")

    @property
    def defines(self) -> tuple[str, str] | None:
        """The group and the kind that a CRD adds."""
        if self.identity.built_in_kind != CRD:
            return None
        spec = self.body.get("spec")
        return str(inside(spec, "group")), str(inside(spec, "names", "kind"))

    def problem(self, cause: str) -> str:
        return f"manifests: {self.place}: {self.identity}: {cause}"


class Manifests:
    """Reads every path at once. `charts` are folders to leave out."""

    def __init__(self, root: Path, paths: Sequence[str], charts: Collection[Path] = ()) -> None:
        self._root, self._charts = root, {os.path.realpath(each) for each in charts}
        self.problems: list[str] = []
        self.warnings: list[str] = []
        self.objects: list[Manifest] = []
        self._bytes = self._values = 0
        # A file may be listed, and be in a listed folder too.
        files = {os.path.realpath(file): file for path in paths for file in self._files(path)}
        for file in files.values():
            self._read(file)
            if self._is_too_much():
                self._refuse(file, "the files pass 5,000 objects, 2 million values or 32 MiB")
                break
        self._identify()
        if more := self.problems[_MAX_PROBLEMS:]:
            self.problems[_MAX_PROBLEMS:] = [f"manifests: and {len(more)} more problems"]

    def _is_too_much(self) -> bool:
        return (
            len(self.objects) > _MAX_OBJECTS
            or self._values > 2 * documents.MAX_VALUES
            or self._bytes > 2 * documents.MAX_BYTES
        )

    def _files(self, given: str) -> list[Path]:
        top = self._root / given
        try:
            if not top.exists():
                self._refuse(top, "no such file or folder; write it from the project's root")
                return []
            found = list(folders.walk(top, self._is_left_out))
        except OSError as error:
            self._refuse(Path(error.filename or top), error.strerror or "it cannot be read")
            return []
        for mark in found.copy():
            if mark.name == "Chart.yaml":
                self._refuse(mark, "this is a Helm chart; list its folder under `charts`")
            elif re.fullmatch(r"kustomization\.ya?ml|Kustomization", mark.name):
                if _is_an_object(mark):  # Flux has a kind of this name.
                    continue
                self._refuse(mark, "kustomize is not run; list what `kubectl kustomize` writes")
            else:
                continue
            found = [each for each in found if mark.parent not in each.parents]
            if not found:
                return []
        found = [each for each in found if each == top or each.suffix.lower() in _SUFFIXES]
        if not found:
            self.warnings.append(f"manifests: {given}: it holds no .yaml, .yml or .json file")
        return found

    def _is_left_out(self, path: Path) -> bool:
        return path.name.startswith(".") or os.path.realpath(path) in self._charts

    def _read(self, file: Path) -> None:
        try:
            content = folders.content(file, documents.MAX_BYTES)
        except OSError as error:
            self._refuse(file, error.strerror or "it cannot be read")
            return
        objects, problems, values, size = _parsed(content, folders.shown(file, self._root))
        self.objects += objects
        self.problems += problems
        self._bytes, self._values = self._bytes + size, self._values + values

    def _identify(self) -> None:
        """Drop the namespace of custom kinds that have none, and refuse duplicates."""
        wide = {m.defines for m in self.objects if inside(m.body, "spec", "scope") == "Cluster"}
        seen: dict[Identity, Manifest] = {}
        for each in self.objects:
            own = each.identity
            own = own._replace(namespace="") if own[:2] in wide else own
            if not (first := seen.get(own)):
                seen[own] = replace(each, identity=own)
            elif first.body != each.body:  # Files often repeat their Namespace word for word.
                self.problems.append(each.problem(f"it differs from the one at {first.place}"))
        self.objects = list(seen.values())

    def _refuse(self, path: Path, cause: str) -> None:
        self.problems.append(f"manifests: {folders.shown(path, self._root)}: {cause}")


def _is_an_object(file: Path) -> bool:
    try:
        found = documents.read(folders.content(file, documents.MAX_BYTES))
        versions = [inside(each.value, "apiVersion") for each in found if each.value]
    except (OSError, documents.Unreadable):
        return False
    return bool(versions) and all(v and "kustomize.config" not in str(v) for v in versions)


@lru_cache(maxsize=_MAX_OBJECTS)  # A run makes its plan twice.
def _parsed(content: bytes, file: str) -> tuple[list[Manifest], list[str], int, int]:
    """A file's objects and problems, and how many values and bytes it comes to."""
    objects, problems, values, size = [], [], 0, 0
    try:
        for document in documents.read(content):
            values += document.values
            for place, body in _items(f"{file}, line {document.line}", document.value):
                size += (own := len(json.dumps(body, separators=(",", ":"))))
                if faults := list(_faults(body, own)):
                    problems += [f"manifests: {place}: {each}" for each in faults]
                else:
                    objects.append(Manifest(Identity.of(body), _cleaned(body), place))
            if max(len(objects), len(problems)) > _MAX_OBJECTS:
                break
    except documents.Unreadable as error:
        problems.append(f"manifests: {file}, line {error.line}: {error}")
    return objects, problems, values, max(size, len(content))


def _items(place: str, value: Any) -> Iterator[tuple[str, Any]]:
    kind = str(inside(value, "kind"))
    if kind.endswith("List") and "items" in value and isinstance(value["items"], list | None):
        # The API leaves the kind out of each item of a list such as ConfigMapList.
        implied = {"apiVersion": value.get("apiVersion"), "kind": kind.removesuffix("List")}
        for number, each in enumerate((value["items"] or ())[: _MAX_OBJECTS + 1], 1):
            item = implied | each if isinstance(each, dict) and kind != "List" else each
            yield from _items(f"{place}, item {number}", item)
    elif value not in (None, {}):
        yield place, value


def _faults(body: Any, size: int) -> Iterator[str]:
    if not isinstance(body, dict) or not {"apiVersion", "kind"} & body.keys():
        yield "it is not a Kubernetes object, with an apiVersion and a kind; move it elsewhere"
        return
    if "sops" in body:
        yield "it is encrypted with SOPS, which kubeloft does not run; decrypt it first"
        return
    if not _matches(rf"({DOMAIN}/)?{LABEL}", body.get("apiVersion")):
        yield "apiVersion: expected one such as v1 or apps/v1"
    if not _matches("[A-Z][-A-Za-z0-9]*", body.get("kind")):
        yield "kind: expected one such as Deployment"
    name, namespace = (inside(body, "metadata", key) for key in ("name", "namespace"))
    if name is None and inside(body, "metadata", "generateName"):
        yield "metadata.generateName: each run must find the same object; give it a `name`"
    elif not _matches(r"[^/%\x00-\x1f]{1,253}", name):
        yield "metadata.name: expected text with no / or %; put a number in quotes"
    if namespace not in (None, "") and not _matches(LABEL, namespace):
        yield "metadata.namespace: expected at most 63 of a-z, 0-9 and inner hyphens, as text"
    if size > _MAX_OBJECT_BYTES:
        yield "it is larger than 1.5 MiB, which is the most that etcd stores"
    # The API server's refusal would quote the value, which may be a password.
    for path in _text_maps(body):
        found, key = inside(body, *path), ".".join(path)
        if not isinstance(found, dict | None):
            yield f"{key}: expected keys with values"
            continue
        for own, value in (found or {}).items():
            if not isinstance(value, str | None):
                yield f"{key}.{own}: expected text; put it in quotes"
            elif (body.get("kind"), key) == ("Secret", "data") and not _is_base64(value or ""):
                yield f"{key}.{own}: expected base64; plain text goes under `stringData`"


def _text_maps(body: dict[str, Any]) -> list[tuple[str, ...]]:
    has_data = body.get("apiVersion") == "v1" and body.get("kind") in ("ConfigMap", "Secret")
    data = [("data",), ("stringData",), ("binaryData",)] if has_data else []
    return [("metadata", "labels"), ("metadata", "annotations"), *data]


def _matches(pattern: str, value: Any) -> bool:
    return isinstance(value, str) and len(value) < 320 and bool(re.fullmatch(pattern, value))


def _is_base64(text: str) -> bool:
    try:
        b64decode(re.sub(r"[\r\n]", "", text), validate=True)
    except ValueError:
        return False
    return True


def _cleaned(body: dict[str, Any]) -> dict[str, Any]:
    """A copy, since aliases share their values."""
    meta = {key: each for key, each in body["metadata"].items() if key not in _FROM_THE_SERVER}
    result = {key: each for key, each in body.items() if key != "status"} | {"metadata": meta}
    for *path, last in _text_maps(body):
        if found := (parent := inside(result, *path)).get(last):
            # To the API a key with no value is empty text, where Pulumi would drop it.
            parent[last] = {k: v or "" for k, v in found.items() if k != _LAST_APPLIED}
    return result
