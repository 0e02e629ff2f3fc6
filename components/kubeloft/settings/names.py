"""Checks of names and types against the tables."""

import re
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from typing import Any

from kubeloft.settings import values
from kubeloft.settings.given import Fields, Finding, Flags, Setting
from kubeloft.settings.tables import Table

_ONE_VALUE = ("bool", "string", "duration", "float", "ip")


def of_flags(table: Table, flags: Flags) -> Iterator[Finding]:
    for name, flag in flags.items():
        if (kind := table.rows.get(name)) is None:
            yield unknown(flag, name, table, f"{table.name} {table.release} has no such flag")
            continue
        for text in flag.each:
            if not values.fits_flag(kind, text):
                yield flag.part(text).refuse(
                    f"{table.name} cannot parse it", f"give {values.expected(kind)}"
                )
        if len(set(flag.each)) > 1 and (kind in _ONE_VALUE or "int" in kind):
            yield flag.warn(f"{table.name} keeps only the last value", "give one")


def of_fields(table: Table, fields: Fields) -> Iterator[Finding]:
    # A table's own entries are among `fields`, each with its own key.
    rows: dict[tuple[str, ...], str] = {(): ""}
    for path, field in sorted(fields.items(), key=lambda each: len(each[0])):
        parent = rows.get(path[:-1])
        if parent is None or (parent and table.rows[parent] != "object"):
            continue  # What holds it is reported, or is free-form.
        if (row := _row(table, parent, path[-1])) in table.rows:
            rows[path] = row
        yield from _field(table, row, field)


def unknown(
    setting: Setting, name: str, table: Table, cause: str, choices: Collection[str] | None = None
) -> Finding:
    history = table.history(name)
    close = nearest(name.rpartition(".")[2], table.rows if choices is None else choices)
    if history:
        cause += f" ({history})"
    way_out = f"did you mean `{close}`?" if close else "remove it"
    if history.startswith("removed"):
        return setting.refuse(cause, f"remove it, or use `{close}`" if close else way_out)
    if history:
        way_out = "remove it, or upgrade first"
    if table.is_current:
        return setting.refuse(cause, way_out)
    return setting.warn(f"{cause}, unless a patch newer than kubeloft has added it", way_out)


def nearest(name: str, choices: Collection[str]) -> str | None:
    """Whatever its case and hyphens, since a flag and its field differ in those."""

    def plain(text: str) -> str:
        return re.sub(r"[-_\s]", "", text).lower()

    by_letters = {plain(each): each for each in choices}
    close = get_close_matches(plain(name)[:100], by_letters, n=1, cutoff=0.8)
    return by_letters[close[0]] if close else None


def _row(table: Table, parent: str, name: str) -> str:
    if f"{parent}.*" in table.rows:
        return f"{parent}.*"
    # A key with a dot in it is no path to the program.
    name = name.replace(".", "\0")
    return f"{parent}.{name}" if parent else name


def _field(table: Table, row: str, field: Setting) -> Iterator[Finding]:
    program = table.name.removesuffix("-config")
    if (kind := table.rows.get(row)) is None:
        yield _unknown_field(table, program, row, field)
    elif not values.fits_field(kind, field.value):
        quote = kind == "string" and not isinstance(field.value, list | dict)
        way_out = "put it in quotes" if quote else f"give {values.expected(kind)}"
        yield field.refuse(f"{program} cannot parse it", way_out)
    elif kind == "list":
        for index, item in enumerate(field.value or ()):
            yield from _item(table, f"{row}.*", f"{field.key}[{index}]", item)


def _item(table: Table, row: str, key: str, value: Any) -> Iterator[Finding]:
    yield from _field(table, row, Setting(key, value))
    if isinstance(value, dict) and table.rows.get(row) == "object":
        for name, inner in value.items():
            yield from _item(table, _row(table, row, name), f"{key}.{name}", inner)


def _unknown_field(table: Table, program: str, row: str, field: Setting) -> Finding:
    cause = f"{program} {table.release} has no such field"
    # It starts all the same, so one stack file can serve before and after an upgrade.
    if history := table.history(row):
        return field.warn(f"{cause} ({history}), and ignores it")
    if row.replace("\0", ".") in table.rows:
        return field.refuse(cause, "nest the keys in place of the dots")
    parent = row.rpartition(".")[0]
    beside = [each.rpartition(".")[2] for each in table.rows if each.rpartition(".")[0] == parent]
    return unknown(field, row, table, cause, beside)
