"""The flags, feature gates and configuration fields of each minor, from the generated tables.tsv.

| Table | Name | Value |
| --- | --- | --- |
| a program, such as `kubelet` | a flag | its type |
| `kubelet-config`, `kube-proxy-config` | a field's path, with `*` for any key or index | its type |
| `gates`, `etcd-gates` | a feature gate | its stage or `locked`, and its default, `on` or `off` |
| `dependencies` | a feature gate | the gates that must be on while it is |
| `admission` | an admission plugin | `plugin` |
| `newest` | `kubernetes` or `etcd` | the last patch that was read |

The value `other` says nothing: the program parses it in its own way, or the patches differ.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from kubeloft.versions import Version


@dataclass(frozen=True)
class Table:
    name: str
    version: Version  # etcd's own, for its tables.

    @property
    def rows(self) -> Mapping[str, str]:
        return _read()[self.name].get(self.version.minor, {})

    @property
    def release(self) -> str:
        return f"{self.version.major}.{self.version.minor}"

    @property
    def is_current(self) -> bool:
        """False for a patch that came out after the tables were made, and may know more names."""
        newest = _read()["newest"].get(self.version.minor, {})
        project = "etcd" if self.name.startswith("etcd") else "kubernetes"
        return self.version.patch <= int(newest.get(project, -1))

    def history(self, name: str) -> str:
        """When a name that this minor lacks was removed or added, if another minor has it."""
        having = [minor for minor, rows in _read()[self.name].items() if name in rows]
        if earlier := [each for each in having if each < self.version.minor]:
            return f"removed in {self.version.major}.{max(earlier) + 1}"
        return f"added in {self.version.major}.{min(having)}" if having else ""


@cache
def _read() -> Mapping[str, Mapping[int, Mapping[str, str]]]:
    found: dict[str, dict[int, dict[str, str]]] = defaultdict(dict)
    for line in files(__package__).joinpath("tables.tsv").read_text().splitlines()[1:]:
        table, name, minors, value = line.split("\t")
        first, last = map(int, minors.split("-"))
        for minor in range(first, last + 1):
            found[table].setdefault(minor, {})[name] = value
    return found
