"""A Pulumi project's files, and one stack's among them."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from cyclopts import Parameter
from ruamel.yaml import YAML, ScalarNode
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError

from kubeloft.cli import workspace
from kubeloft.errors import KubeloftError
from kubeloft.spec.limits import refuse_if_boundless, refuse_if_too_large

if TYPE_CHECKING:
    from kubeloft.plan import Plan

Stack = Annotated[str | None, Parameter(help="The stack. Default: the selected one.")]
_MAX_BYTES = 2**20


@dataclass(frozen=True)
class Project:
    root: Path
    given: str | None = None

    @classmethod
    def find(cls, stack: str | None = None) -> Self:
        """The project that holds the current folder."""
        for folder in (Path.cwd(), *Path.cwd().parents):
            if (folder / "Pulumi.yaml").is_file():
                return cls(folder, stack)
        raise KubeloftError(
            f"No Pulumi.yaml in {Path.cwd()} or above; go to a project, or make one with "
            "`kubeloft new DIR`."
        )

    @cached_property
    def settings(self) -> dict[str, Any]:
        return _load(self.root / "Pulumi.yaml")

    @cached_property
    def stacks(self) -> list[str]:
        files = self._folder.glob("Pulumi.*.yaml")
        return sorted(each.stem.removeprefix("Pulumi.") for each in files)

    @cached_property
    def stack(self) -> str:
        """The stack that was named, else the selected one, else the only one, else `local`."""
        if chosen := self.given or workspace.selected(self.root, self.settings):
            return chosen
        if len(self.stacks) == 1:
            return self.stacks[0]
        if "local" in self.stacks:
            return "local"
        raise KubeloftError(f"Choose a stack with --stack; {self._choices()}.")

    @property
    def name(self) -> str:
        """The stack's name without its organisation and project."""
        return self.stack.rpartition("/")[2]

    @property
    def file(self) -> Path:
        file = self._folder / f"Pulumi.{self.name}.yaml"
        if not re.fullmatch(r"[\w.-]+", self.name, re.ASCII) or not file.is_file():
            raise KubeloftError(f"The stack {self.stack!r} has no file {file}; {self._choices()}.")
        return file

    @cached_property
    def content(self) -> dict[str, Any]:
        return _load(self.file)

    @property
    def kubeconfig(self) -> Path:
        return self.root / workspace.FOLDER / f"{self.name}.kubeconfig"

    def save_kubeconfig(self, text: str) -> None:
        workspace.folder(self.root)
        workspace.write_private(self.kubeconfig, text)

    def plan(self) -> "Plan":
        """Raises with all that is wrong in the stack file."""
        from kubeloft.plan.reading import from_config
        from kubeloft.spec.reading import decode
        from kubeloft.spec.stack_file import StackFile

        written = self.content.get("config") or {}
        if not isinstance(written, dict):
            raise KubeloftError(f"{self.file}: `config` must hold keys with values.")
        if _has_secret(written) or "environment" in self.content or "config" in self.settings:
            from kubeloft.cli.engine import Engine

            config, secret = Engine(self).config()
        else:
            own = f"{self.settings.get('name')}:"
            config = {k if ":" in str(k) else f"{own}{k}": _text(v) for k, v in written.items()}
            secret = []
        refuse_if_too_large(config)
        keys, project = [key.partition(":")[2] for key in secret], str(self.settings.get("name"))
        return from_config(self.name, decode(config), keys, StackFile(self.file, project))

    @property
    def _folder(self) -> Path:
        return self.root / str(self.settings.get("stackConfigDir", "."))

    def _choices(self) -> str:
        return f"there are {', '.join(self.stacks)}" if self.stacks else "there is no stack file"


class _AsPulumi(SafeConstructor):
    """Go's YAML reads a leading zero as octal."""

    def integer(self, node: ScalarNode) -> int:
        octal = re.fullmatch(r"[-+]?0[0-7_]+", node.value)
        return int(node.value.replace("_", ""), 8) if octal else self.construct_yaml_int(node)


_AsPulumi.add_constructor("tag:yaml.org,2002:int", _AsPulumi.integer)


def _load(file: Path) -> dict[str, Any]:
    if file.stat().st_size > _MAX_BYTES:
        raise KubeloftError(f"{file} is larger than 1 MiB, which is the limit.")
    refuse_if_boundless(file)
    reader = YAML(typ="safe", pure=True)
    reader.Constructor = _AsPulumi
    try:
        content = reader.load(file) or {}
    except (YAMLError, ValueError, RecursionError) as error:
        # Not its whole text, which quotes the line, and so perhaps a password.
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or getattr(error, "reason", "not readable")
        where = f"{file}, line {mark.line + 1}" if mark else file
        raise KubeloftError(f"{where}: {cause.partition(' with value')[0]}.") from None
    if not isinstance(content, dict):
        raise KubeloftError(f"{file} must hold keys with values.")
    return content


def _text(value: Any) -> str:
    """A value as Pulumi hands it to a program."""
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, default=str, separators=(",", ":"), ensure_ascii=False)


def _has_secret(value: Any) -> bool:
    if isinstance(value, dict):
        return list(value) == ["secure"] or _has_secret(list(value.values()))
    return isinstance(value, list) and any(map(_has_secret, value))
