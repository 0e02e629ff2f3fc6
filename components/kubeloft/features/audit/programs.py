"""A program's effective settings, from its command line and its configuration files."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import yaml

from kubeloft.model import merged

# A repeat of one of these adds to it. Of any other flag, the last counts.
_LISTS = (
    *("authorization-mode", "feature-gates", "service-account-key-file"),
    *("enable-admission-plugins", "disable-admission-plugins"),
)
# The kubelet's flags have laxer defaults than its file's fields.
_KUBELET_WITHOUT_FILE = {"anonymous-auth": "true", "authorization-mode": "AlwaysAllow"}


class Unknown(Exception):
    """Why the value that a program runs with cannot be told."""


@dataclass(frozen=True)
class Program:
    name: str
    arguments: Sequence[str]
    files: Mapping[str, str]  # By path.
    newer: Collection[str] = ()  # The files that have changed since it read them.
    environment: Sequence[str] = ()

    def value(self, flag: str, field: str = "") -> str | None:
        """None if neither is set. `field` is a dotted path in the configuration file."""
        flags = self._flags
        if self.name == "etcd" and flags.get("config-file"):
            raise Unknown("it ignores its flags for a --config-file")
        if flag == "authorization-mode" and (path := flags.get("authorization-config")):
            return ",".join(each["type"] for each in self._file(path).get("authorizers", ()))
        if not (field and flags.get("config")):
            return flags.get(flag, _KUBELET_WITHOUT_FILE.get(flag) if field else None)
        if self.name == "kubelet" and flag in flags:  # The others ignore a flag beside a file.
            return flags[flag]
        found: Any = self._config()
        for key in field.split("."):
            found = found.get(key) if isinstance(found, dict) else None
        if found is None or found == "":
            return None
        return str(found).lower() if isinstance(found, bool) else str(found)

    @cached_property
    def _flags(self) -> dict[str, str]:
        given = defaultdict(list)
        for each in self.environment:
            name, _, value = each.removeprefix("ETCD_").partition("=")
            given[name.lower().replace("_", "-")].append(value)
        for word, following in zip(self.arguments, [*self.arguments[1:], "-"], strict=True):
            if word.startswith("-"):
                name, equals, value = word.lstrip("-").partition("=")
                if not equals:
                    value = "true" if following.startswith("-") else following
                given[name.replace("_", "-")].append(value)
        adds = _LISTS if self.name != "kubelet" else ()
        return {name: ",".join(each) if name in adds else each[-1] for name, each in given.items()}

    def _config(self) -> dict[str, Any]:
        folder = self._flags.get("config-dir", "").rstrip("/")
        drop_ins = sorted(each for each in self.files if folder and each.startswith(f"{folder}/"))
        return reduce(merged, map(self._file, (self._flags["config"], *drop_ins)), {})

    def _file(self, path: str) -> dict[str, Any]:
        if path in self.newer:
            raise Unknown(f"{path} has changed since {self.name} read it")
        try:
            found = next(yaml.safe_load_all(self.files.get(path, "")), None)
        except yaml.YAMLError:
            found = None
        if not isinstance(found, dict):
            raise Unknown(f"{path} is missing, or is not YAML")
        return found
