"""Turns a stack's configuration into its plan."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from kubeloft.errors import KubeloftError
from kubeloft.plan import Plan, make
from kubeloft.spec import secrets
from kubeloft.spec.reading import read
from kubeloft.spec.stack_file import StackFile


def from_config(
    stack: str,
    data: Mapping[str, Any],
    secret_keys: Collection[str] = (),
    file: StackFile | None = None,
) -> Plan:
    """Return the plan, or raise with the faults of single keys and those between keys together."""
    found = secrets.find(data, secret_keys, file)
    try:
        return _plan(stack, secrets.typed(data, found), secret_keys, file)
    except KubeloftError as error:
        marked = secrets.find(data, (), file)
        raise KubeloftError(*secrets.hidden(error.problems, marked)) from None


def _plan(
    stack: str, data: Mapping[str, Any], secret_keys: Collection[str], file: StackFile | None
) -> Plan:
    reading = read(data, secret_keys)
    if file:
        typed = [*file.misplaced(), *(file.ambiguous(reading.spec) if reading.spec else ())]
        reading = replace(reading, problems=[*typed, *reading.problems])
    if reading.spec and not reading.problems:
        return make(stack, reading.spec)
    rest = Plan(reading.spec.name or stack, reading.spec).problems() if reading.spec else ()
    # Leave out what may only follow from a faulty key's absence.
    suspects = [f"{each}:" for key in reading.faulty for each in _affected(key)]
    raise KubeloftError(
        *reading.problems, *(each for each in rest if not any(s in each for s in suspects))
    )


def _affected(key: str) -> Iterator[str]:
    yield key.partition("[")[0]
    section, _, inner = key.partition(".")
    # `network`'s keys each have problems of their own; the other sections are judged whole.
    if section != "network" or "." in inner:
        yield section
    if section == "pools":
        yield f"pools.{inner.partition('.')[0]}"
