"""The two kinds of check: how each judges a node, and which key mends a failure."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from kubeloft.features.audit.machines import Machine, Stat
from kubeloft.features.audit.programs import Program, Unknown

HARDEN, REPAIR = "hardening: cis", "repair"
_KEYS = {
    "kube-apiserver": "apiServer",
    "kube-controller-manager": "controllerManager",
    "kube-scheduler": "scheduler",
    "etcd": "etcd",
    "kubelet": "kubelet",
}


class Fault(NamedTuple):
    found: str
    mend: str


@dataclass(frozen=True)
class Setting:
    number: str
    title: str
    program: str
    flags: str  # With spaces between them. Each must pass.
    accepts: Callable[[str], bool]
    default: str = ""  # The program's own.
    field: str = ""  # The same setting in its configuration file.
    hardens: bool = False  # Only `hardening: cis` meets it.
    keys: str = ""  # What else in a stack file can fail it.

    def fault(self, machine: Machine) -> Fault | None:
        if self.program not in machine.running:
            return Fault(f"{self.program} is not running", REPAIR)
        for flag in self.flags.split():
            if found := self._objection(machine.running[self.program], flag):
                return Fault(found, self._mend(machine, flag))
        return None

    def _objection(self, program: Program, flag: str) -> str | None:
        try:
            value = program.value(flag, self.field)
        except Unknown as cause:
            return str(cause)
        if self.accepts(self.default if value is None else value):
            return None
        return f"{flag} is not set" if value is None else f"{flag} is {value or 'empty'}"

    def _mend(self, machine: Machine, flag: str) -> str:
        if self.program not in _KEYS:  # Its settings are in the API, so no node has a copy.
            return self.keys
        applied = machine.applied.get(self.program)
        if applied and not self._objection(applied, flag):
            return REPAIR
        if self.hardens and not machine.hardened:
            return HARDEN
        key = _KEYS[self.program]
        field = f"kubelet.config.{self.field}" if key == "kubelet" else ""
        return " or ".join(filter(None, (self.keys, field, f"{key}.extraArgs.{flag}")))


@dataclass(frozen=True)
class Files:
    number: str
    title: str
    program: str  # It applies to the nodes that should run this.
    name: str  # In node.sh.
    mode: int = 0o7777  # The bits that may be set.
    owner: str = ""

    def fault(self, machine: Machine) -> Fault | None:
        if not (stats := machine.stats.get(self.name)):
            return Fault("it is missing", REPAIR)
        if not (wrong := [each for each in stats if not self._accepts(each)]):
            return None
        first, more = wrong[0], f", and {len(wrong) - 1} more" if wrong[1:] else ""
        has = f"belongs to {first.owner}" if self.owner else f"has mode {first.mode:o}"
        # Without `hardening`, a repair compares only what files hold.
        mend = REPAIR if machine.hardened else HARDEN
        if machine.admin_group and all(each.path.endswith("/admin.conf") for each in wrong):
            mend = "controlPlane.adminGroup"
        return Fault(f"{first.path} {has}{more}", mend)

    def _accepts(self, stat: Stat) -> bool:
        return not stat.mode & ~self.mode and self.owner in ("", stat.owner)


Check = Setting | Files
