"""The classes, and the label by which each sends its pods to the nodes that have its runtime."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from kubeloft.model import LABEL
from kubeloft.needs import Facts, Object, Part
from kubeloft.spec.components import ContainerdSpec, OwnContainerdSpec


def runtimes(config: Mapping[str, Any]) -> dict[str, Any]:
    """The runtimes that a containerd configuration names."""
    table: Any = config
    for key in ("plugins", "io.containerd.cri.v1.runtime", "containerd", "runtimes"):
        table = table.get(key) if isinstance(table, Mapping) else None
    return dict(table) if isinstance(table, Mapping) else {}


def wanted(*layers: ContainerdSpec | OwnContainerdSpec) -> list[str]:
    named = {name for each in layers if each.runtime_classes for name in runtimes(each.config)}
    return sorted(named - {"runc"})


def label(runtime: str) -> dict[str, str]:
    return {f"runtime.kubeloft.io/{runtime}": "true"}


class RuntimeClasses(Part):
    names: tuple[str, ...]

    def objects(self, facts: Facts) -> Sequence[Object]:
        return [
            {
                "apiVersion": "node.k8s.io/v1",
                "kind": "RuntimeClass",
                "metadata": {"name": name},
                "handler": name,
                "scheduling": {"nodeSelector": label(name)},
            }
            for name in self.names
        ]

    def problems(self, facts: Facts) -> Iterator[str]:
        for name in self.names:
            if not re.fullmatch(LABEL, name):
                yield (
                    f"containerd.config: the runtime {name!r} cannot be a RuntimeClass's handler; "
                    "name it with lower-case letters, digits and hyphens"
                )
