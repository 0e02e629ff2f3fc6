"""A stack's configuration to its plan."""

from collections.abc import Collection, Mapping
from typing import Any

from kubeloft.errors import KubeloftError
from kubeloft.plan import Plan, make
from kubeloft.spec.reading import read


def from_config(stack: str, data: Mapping[str, Any], secret_keys: Collection[str] = ()) -> Plan:
    """Return the plan, or raise with the faults of single keys and those between keys together."""
    reading = read(data, secret_keys)
    if reading.spec and not reading.problems:
        return make(stack, reading.spec)
    problems = list(reading.problems)
    if reading.spec:
        # Leave out what may only follow from a faulty key's absence.
        suspects = [
            *reading.faulty,
            *(
                k.split(".")[0]
                for k in reading.faulty
                if k.count(".") != 1 or k.startswith("pools.")
            ),
        ]
        rest = Plan(reading.spec.name or stack, reading.spec).problems()
        problems += [
            each for each in rest if not any(f"{k.split('[')[0]}:" in each for k in suspects)
        ]
    raise KubeloftError(*problems)
