"""A user's settings, each with the key where it was written, and what a check says about one."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from kubeloft.settings import values

Path = tuple[str, ...]
_SECRET = re.compile(r"password|secret|header\b|(?<!-)token$", re.IGNORECASE)


@dataclass(frozen=True)
class Finding:
    line: str  # `key: value: cause; way out`
    fatal: bool


@dataclass(frozen=True)
class Setting:
    """A Pulumi secret is masked by its whole text. So a finding shows a value just as it was
    written or not at all, and no cause may quote a piece of one."""

    key: str
    value: Any  # A flag's is text, or a tuple that repeats it.
    shown: str | None = None  # In place of the value.

    def refuse(self, cause: str, way_out: str = "remove it") -> Finding:
        return self.judge(True, cause, way_out)

    def warn(self, cause: str, way_out: str = "remove it") -> Finding:
        return self.judge(False, cause, way_out)

    def judge(self, fatal: bool, cause: str, way_out: str = "remove it") -> Finding:
        shown = _written(self.value) if self.shown is None else self.shown
        parts = (self.key, "" if _SECRET.search(self.key) else shown, f"{cause}; {way_out}")
        return Finding(": ".join(filter(None, parts)), fatal)

    def part(self, item: str) -> "Setting":
        """One of its values, or one item between the commas of a value."""
        whole = item if item in self.each else next(one for one in self.each if item in one)
        shown, listed = _written(whole), whole.split(",")
        if len(listed) > 1 and item in listed:
            shown = f"{shown} (item {listed.index(item) + 1})".strip()
        return Setting(self.key, item, shown)

    def unshown(self) -> "Setting":
        """For a finding that the value has no part in."""
        return replace(self, shown="")

    @property
    def each(self) -> tuple[str, ...]:
        found = self.value if isinstance(self.value, list | tuple) else (self.value,)
        return tuple(str(one).lower() if isinstance(one, bool) else str(one) for one in found)

    @property
    def text(self) -> str:
        """The last value, which is the one that counts for most flags."""
        return self.each[-1] if self.each else ""

    @property
    def items(self) -> list[str]:
        return values.items(self.each)

    @property
    def switch(self) -> bool | None:
        return values.SWITCHES.get(self.text)

    @property
    def number(self) -> int | None:
        return values.integer(self.text.removesuffix(".0"))


Flags = Mapping[str, Setting]
Fields = Mapping[Path, Setting]


def flags(*layers: tuple[str, Mapping[str, Any]]) -> Flags:
    """Each layer is a key and the `extraArgs` under it. The last layer wins."""
    return {
        name: Setting(f"{key}.extraArgs.{name}", value)
        for key, given in layers
        for name, value in given.items()
    }


def fields(*layers: tuple[str, Mapping[str, Any]]) -> Fields:
    """Every table and value of the layers, by path, as they stand after `model.merged`."""
    found: dict[Path, Setting] = {}
    for key, given in layers:
        for path, value in _walk(given, ()):
            if path in found and not isinstance(value, Mapping):
                found = {each: one for each, one in found.items() if each[: len(path)] != path}
            found[path] = Setting(".".join((key, *path)), value)
    return found


def below(found: Fields, *path: str) -> dict[str, Setting]:
    """The entries of the table at `path`."""
    return {each[-1]: one for each, one in found.items() if each[:-1] == path}


def _walk(table: Mapping[str, Any], path: Path) -> Iterator[tuple[Path, Any]]:
    for name, value in table.items():
        yield (*path, name), value
        if isinstance(value, Mapping):
            yield from _walk(value, (*path, name))


def _written(value: Any) -> str:
    """Nothing for a table, a long text, a URL with a login, or text that JSON would change."""
    text = json.dumps(value, ensure_ascii=False)
    return "" if len(text) > 200 or any(each in text for each in "{@\\") else text
