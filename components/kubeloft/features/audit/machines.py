"""What each node runs and holds, over SSH, which works with the API down."""

import re
import shlex
from base64 import b64decode
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import yaml

from kubeloft.clients import ssh
from kubeloft.errors import KubeloftError
from kubeloft.features.audit.programs import Program
from kubeloft.node.text import script
from kubeloft.ops.requests import Connection


class Stat(NamedTuple):
    mode: int
    owner: str  # user:group
    path: str


@dataclass(frozen=True)
class Machine:
    running: Mapping[str, Program]
    # As the node's last run left them. They only tell a hand edit from a setting.
    applied: Mapping[str, Program]
    stats: Mapping[str, Sequence[Stat]]
    hardened: bool
    admin_group: bool


def ask(logins: Mapping[str, Connection]) -> dict[str, Machine | KubeloftError]:
    text = "cat >/dev/null\n" + script("features/audit/node")
    answers = ssh.gather(ssh.run_async(each, text, seconds=60) for each in logins.values())
    return dict(zip(logins, map(read, answers), strict=True))


def read(answer: str | KubeloftError) -> Machine | KubeloftError:
    if isinstance(answer, KubeloftError):
        return answer
    sent: defaultdict[str, dict[str, str]] = defaultdict(dict)
    stats, newer, marks = defaultdict(list), set(), set()
    for kind, rest in re.findall(r"^audit (\S+) (.*)$", answer, re.MULTILINE):
        if kind == "stat":
            name, mode, owner, path = rest.split(" ", 3)
            stats[name].append(Stat(int(mode, 8), owner, path))
        elif kind == "newer":
            newer.add(rest)
        elif kind == "mark":
            marks.add(rest)
        else:
            name, text = (b64decode(each).decode(errors="replace") for each in rest.split(" "))
            sent[kind][name] = text
    if "end" not in marks:
        return KubeloftError("its answer was cut short")
    running = {
        name: Program(
            name, _words(line), sent["file"], newer, _words(sent["environment"].get(name, ""))
        )
        for name, line in sent["process"].items()
        if line
    }
    commands = {
        name: yaml.safe_load(text)["spec"]["containers"][0]["command"]
        for name, text in sent["applied-manifest"].items()
    }
    for name, text in sent["applied-unit"].items():
        commands[name] = shlex.split(text.partition("\nExecStart=")[2].partition("\n")[0])
    applied = {name: Program(name, each, sent["applied-file"]) for name, each in commands.items()}
    return Machine(running, applied, stats, "hardened" in marks, "admin-group" in marks)


def _words(text: str) -> list[str]:
    return text.split("\0")[:-1]
