"""Helm charts that are in the project, as a folder or an archive."""

import hashlib
import io
import re
import tarfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from kubeloft.errors import KubeloftError
from kubeloft.features.workloads import documents, folders, kinds

_MAX_BYTES = 100 * 2**20  # Helm's own limit for a chart, unpacked.
_TOO_LARGE = f"it is larger than {_MAX_BYTES >> 20} MiB"


@dataclass(frozen=True)
class LocalChart:
    path: Path
    files: Mapping[str, bytes]

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            if not path.exists():
                raise KubeloftError(
                    "no such folder or file; write it from the project's root, or add "
                    "`repository` and `version`"
                )
            if path.is_dir() and not (path / "Chart.yaml").exists():
                raise KubeloftError("it holds no Chart.yaml")
            return cls(path, dict(_folder(path) if path.is_dir() else _archive(path)))
        except (tarfile.TarError, EOFError, zlib.error):
            raise KubeloftError("it is not a chart's folder, nor a whole .tgz of one") from None
        except OSError as error:
            cause = error.strerror or "it is not a whole .tgz"
            inner = error.filename and folders.shown(error.filename, path)
            raise KubeloftError(f"{inner}: {cause}" if inner else cause) from None

    @cached_property
    def digest(self) -> str:
        total = hashlib.sha256()
        for name, content in sorted(self.files.items()):
            total.update(f"{name}\0{len(content)}\0".encode(errors="replace") + content)
        return total.hexdigest()[:16]

    @cached_property
    def templates(self) -> list[str]:
        own = (v for k, v in self.files.items() if re.search(r"(^|/)(templates|crds)/", k))
        return [each.decode(errors="replace") for each in own]

    @cached_property
    def defines(self) -> set[str]:
        """The API groups of its CRDs, as far as its text tells without rendering."""
        texts = [each for each in self.templates if kinds.CRD in each]
        return {g for each in texts for g in re.findall(r"\bgroup: *[\"']?([-.a-z0-9]+)", each)}

    @cached_property
    def uses(self) -> set[str]:
        """Likewise, the API groups that it needs from elsewhere."""
        pattern = r"\bapiVersion: *[\"']?([-.a-z0-9]+)/"
        found = {group for each in self.templates for group in re.findall(pattern, each)}
        return {group for group in found if not kinds.is_built_in(group)} - self.defines

    def document(self, name: str) -> dict[str, Any]:
        try:
            first = next(documents.read(self.files.get(name, b"")), None)
        except documents.Unreadable as error:
            raise KubeloftError(f"{name}, line {error.line}: {error}") from None
        if first and not isinstance(first.value, dict | None):
            raise KubeloftError(f"{name}, line {first.line}: expected keys with values")
        return (first and first.value) or {}

    def check(self, version: str | None) -> None:
        """The provider loads no chart in a first preview, before the cluster exists."""
        about, _ = self.document("Chart.yaml"), self.document("values.yaml")
        faults = [f"Chart.yaml has no `{key}`" for key in ("name", "version") if key not in about]
        if about.get("type") == "library":
            faults.append("a library chart cannot be installed")
        if version and str(about.get("version")).lstrip("v") != version.lstrip("v"):
            faults.append(f"its version is not {version}; remove `version`")
        needed = about.get("dependencies")
        for each in needed if isinstance(needed, list) else ():
            if not self._holds(name := str(kinds.inside(each, "name"))):
                faults.append(f"its charts/ lacks {name}; run `helm dependency build` there")
        if faults:
            raise KubeloftError(*faults)

    def _holds(self, chart: str) -> bool:
        return any(
            name.startswith(f"charts/{chart}")
            or (fnmatchcase(name, "charts/*/Chart.yaml") and chart.encode() in content)
            for name, content in self.files.items()
        )


def _folder(top: Path) -> Iterator[tuple[str, bytes]]:
    rules, total = _ignore_rules(top / ".helmignore"), 0
    for file in folders.walk(top, lambda path: any(_ignores(r, path, top) for r in rules)):
        content = folders.content(file, _MAX_BYTES)
        if (total := total + len(content)) > _MAX_BYTES:
            raise KubeloftError(_TOO_LARGE)
        yield file.relative_to(top).as_posix(), content


def _ignore_rules(file: Path) -> list[str]:
    """Only what Helm is sure to leave out: an edit that goes unseen is worse than an upgrade."""
    text = folders.content(file, 2**20).decode(errors="replace") if file.exists() else ""
    rules = [line.strip() for line in text.splitlines() if line.strip()[:1] not in ("", "#")]
    plain = [] if any(each.startswith("!") for each in rules) else rules
    return ["templates/.?*", *(each for each in plain if "[" not in each)]


def _ignores(rule: str, path: Path, top: Path) -> bool:
    if rule.endswith("/") and not path.is_dir():
        return False
    rule = rule.removesuffix("/")
    parts = path.relative_to(top).parts if "/" in rule else (path.name,)
    patterns = rule.removeprefix("/").split("/")
    return len(parts) == len(patterns) and all(map(fnmatchcase, parts, patterns))


def _archive(file: Path) -> Iterator[tuple[str, bytes]]:
    with tarfile.open(fileobj=io.BytesIO(folders.content(file, _MAX_BYTES)), mode="r:gz") as tar:
        for member in tar:
            if member.offset_data + member.size > _MAX_BYTES:
                raise KubeloftError(_TOO_LARGE)
            if member.isreg() and not member.issparse() and (content := tar.extractfile(member)):
                yield member.name.partition("/")[2], content.read()
