"""Checks of feature gates: their names, their locks and what they depend on."""

from collections.abc import Iterator, Mapping

from kubeloft.settings import names, values
from kubeloft.settings.given import Finding, Flags, Setting
from kubeloft.settings.tables import Table

_GROUPS = {"alpha": "AllAlpha", "beta": "AllBeta"}
# Under these, a program has the gates' states of an earlier minor.
_EMULATION = ("emulated-version", "min-compatibility-version")


def of_program(table: Table, shared: Mapping[str, Setting], flags: Flags) -> Iterator[Finding]:
    """`shared` holds the gates that the program gets beside those of its flag."""
    given = {name: (each, each.value) for name, each in shared.items()}
    if flag := flags.get("feature-gates"):
        for item in flag.items:
            name, _, state = (each.strip() for each in item.partition("="))
            if table.name == "gates":
                name = name.removeprefix("kube:").strip()
            if state in values.SWITCHES:
                given[name] = (flag.part(item), values.SWITCHES[state])
            else:
                yield flag.part(item).refuse("it has no state", "write NAME=true or NAME=false")
    project = "Kubernetes" if table.name == "gates" else "etcd"
    emulated = any(each in flags for each in _EMULATION)
    for name, (setting, state) in given.items():
        row = table.rows.get(name)
        if row is None:
            cause = f"{project} {table.release} has no such feature gate"
            yield names.unknown(setting, name, table, cause)
        elif row == ("locked off" if state else "locked on") and not emulated:
            yield setting.refuse(f"{project} {table.release} locks it to {str(not state).lower()}")
    if table.name == "gates" and not emulated:
        yield from _dependencies(table, given)


def _dependencies(table: Table, given: Mapping[str, tuple[Setting, bool]]) -> Iterator[Finding]:
    def state(name: str) -> bool | None:
        stage, _, default = table.rows.get(name, "other").partition(" ")
        if name in given:
            return given[name][1]
        if not default or _GROUPS.get(stage) in given:
            return None
        return default == "on"

    for name, needed in Table("dependencies", table.version).rows.items():
        for other in needed.split():
            if state(name) is not True or state(other) is not False:
                continue
            if other in given:
                yield given[other][0].judge(
                    table.is_current,
                    f"{name} is on, and depends on it",
                    f"set {name} to false too, or remove it",
                )
            elif name in given:
                yield given[name][0].judge(
                    table.is_current,
                    f"it depends on {other}, which is off",
                    f"set {other} to true too, or remove it",
                )
