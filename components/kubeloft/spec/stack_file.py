"""Faults that show only in the text of a stack file, since Pulumi drops or rewrites them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml
from pydantic import SecretStr
from pydantic.alias_generators import to_camel

from kubeloft.spec.cluster import ClusterSpec

_KEYS = {to_camel(name).lower(): to_camel(name) for name in ClusterSpec.model_fields}
# Their programs read 0x10 or 1_000 as the number that YAML does.
_FLAGS = ("extraArgs", "systemd", "sysctls")


@dataclass(frozen=True)
class StackFile:
    path: Path
    project: str

    def misplaced(self) -> Iterator[str]:
        """Keys that were meant for kubeloft, and that it would never see."""
        for key in self._typed:
            if key.lower().startswith("kubeloft") or key in _KEYS.values():
                yield f"{key}: it is outside `config:`, where Pulumi ignores it; indent it"
        for key in self._config:
            prefix, _, name = re.sub(r"[:._/ -]+", ":", key).partition(":")
            if key.startswith(("kubeloft:", f"{self.project}:")) or not _resembles(prefix):
                continue
            if name.lower() in _KEYS:
                yield f"{key}: unknown prefix; did you mean `kubeloft:{_KEYS[name.lower()]}`?"
            elif key == "kubeloft":
                yield "kubeloft: write each key with this prefix, as in `kubeloft:version`"

    def unprefixed(self) -> Iterator[str]:
        """Warnings only, since the program may have settings of its own by these names."""
        for key, value in self._config.items() if self.project != "kubeloft" else ():
            # `pulumi config set` puts the project's name before a key that has no prefix.
            name = key.removeprefix(f"{self.project}:") if isinstance(value, dict) else key
            if name in _KEYS.values():
                yield f"{key}: kubeloft ignores this key; did you mean `kubeloft:{name}`?"

    def ambiguous(self, spec: ClusterSpec) -> Iterator[str]:
        """Text that YAML read as a number, and that so lost its spelling."""
        read = spec.model_dump()
        for key, typed in self._config.items():
            name = key.removeprefix("kubeloft:")
            if name != key or self.project == "kubeloft":
                yield from _changed((name,), typed, read.get(name))

    def secure(self) -> Iterator[tuple[str | int, ...]]:
        """The place of each of kubeloft's values that is a Pulumi secret."""
        for key, typed in self._config.items():
            if key.startswith("kubeloft:") or self.project == "kubeloft":
                yield from _secure((key.removeprefix("kubeloft:"),), typed)

    @cached_property
    def _typed(self) -> dict[str, Any]:
        """With every scalar as its text."""
        with suppress(OSError, yaml.YAMLError):
            if isinstance(found := yaml.load(self.path.read_bytes(), yaml.CBaseLoader), dict):
                return found
        return {}

    @property
    def _config(self) -> dict[str, Any]:
        return found if isinstance(found := self._typed.get("config"), dict) else {}


def _resembles(prefix: str) -> bool:
    return SequenceMatcher(None, prefix.lower(), "kubeloft").ratio() >= 0.75


def _secure(path: tuple[str | int, ...], typed: Any) -> Iterator[tuple[str | int, ...]]:
    if isinstance(typed, dict) and list(typed) == ["secure"]:
        yield path
    elif isinstance(typed, dict | list):
        for key, each in _merged(typed).items() if isinstance(typed, dict) else enumerate(typed):
            yield from _secure((*path, key), each)


def _changed(path: tuple[str, ...], typed: Any, read: Any) -> Iterator[str]:
    if isinstance(read, list | tuple):
        for pair in zip(typed if isinstance(typed, list) else [typed], read, strict=False):
            yield from _changed(path, *pair)
    elif isinstance(typed, dict) and isinstance(read, dict):
        for key, each in _merged(typed).items():
            yield from _changed((*path, key), each, read.get(key))
    elif isinstance(typed, str):
        text = read.get_secret_value() if isinstance(read, SecretStr) else read
        if not isinstance(text, str) or not re.fullmatch(r"-?\d+|true|false", text):
            return
        octal = re.fullmatch(r"0\d+", typed) and typed.lstrip("0") != text.lstrip("0")
        if text != typed.strip() and typed and (octal or path[-2:][0] not in _FLAGS):
            told = "" if isinstance(read, SecretStr) else f"{typed}: YAML reads this as {text}; "
            yield f"{'.'.join(path)}: {told}put it in quotes to keep it as it is written"


def _merged(typed: dict[str, Any]) -> dict[str, Any]:
    bases = typed.get("<<", [])
    found: dict[str, Any] = {}
    for base in reversed(bases) if isinstance(bases, list) else [bases]:
        found |= _merged(base) if isinstance(base, dict) else {}
    return found | {key: each for key, each in typed.items() if key != "<<"}
