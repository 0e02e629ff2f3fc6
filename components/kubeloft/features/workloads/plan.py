"""What `manifests` and `charts` come to, as plain values: what is applied, and in what order."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from kubeloft.errors import KubeloftError
from kubeloft.features.workloads import folders, kinds
from kubeloft.features.workloads.charts import LocalChart
from kubeloft.features.workloads.kinds import Identity, Stage
from kubeloft.features.workloads.manifests import PATCH, Manifest, Manifests
from kubeloft.features.workloads.owned import Owned
from kubeloft.features.workloads.spec import ChartSpec


class Applied(NamedTuple):
    manifest: Manifest
    stage: Stage
    patch: bool = False  # The object is another's, and only the manifest's fields are removed.
    implied: bool = False  # A Namespace that no manifest declares. It is never deleted.


class Workloads:
    """Reads the project's files when it is made."""

    def __init__(self, paths: Sequence[str], charts: Mapping[str, ChartSpec]) -> None:
        root = folders.root()
        self.charts = charts
        self.local: dict[str, LocalChart] = {}
        self._problems: list[str] = []
        own = {name: root / each.chart for name, each in charts.items() if not each.published}
        for name, path in own.items():
            try:
                (chart := LocalChart.read(path)).check(charts[name].version)
                self.local[name] = chart
            except KubeloftError as error:
                where = f"charts.{name}.chart: {charts[name].chart}"
                self._problems += [f"{where}: {each}" for each in error.problems]
        self._files = Manifests(root, paths, own.values())
        self.manifests = self._files.objects

    def __bool__(self) -> bool:
        return bool(self.manifests or self.charts)

    def problems(self, *, mirrored: bool) -> Iterator[str]:
        yield from self._files.problems
        yield from self._problems
        for each in self.manifests:
            if each.asks_to_patch and each.defines:  # The provider would replace all of it.
                yield each.problem(f"a CRD cannot be patched; remove {PATCH}")
        for name, chart in self.charts.items():
            for other in sorted(set(chart.after) - self.charts.keys()):
                yield f"charts.{name}.after: {other}: it is not a key of `charts`"
        try:
            TopologicalSorter({name: each.after for name, each in self.charts.items()}).prepare()
        except CycleError as error:
            circle = error.args[1]
            yield f"charts.{circle[0]}.after: {', '.join(circle)} form a circle; remove one"
        repositories: dict[tuple[str, str], str] = {}
        for name, chart in self.charts.items():
            if mirrored and (one := chart.published):
                first = repositories.setdefault((one.name, one.version), one.repository)
                if first != one.repository:
                    yield (
                        f"charts.{name}: {first} has a chart of this name and version too, and "
                        "`downloads.charts` can serve only one; put this one in the project"
                    )

    def warnings(self) -> Iterator[str]:
        yield from self._files.warnings
        for name, chart in self.charts.items():
            for key in _nulls(chart.values, f"charts.{name}.values"):
                yield f"{key}: Pulumi drops a null, so the chart's default stays"

    @cached_property
    def chart_order(self) -> list[str]:
        """Each after those in its `after`, and after those that may define the kinds it uses."""

        def may_need(name: str, other: str) -> bool:
            own, theirs = self.local.get(name), self.local.get(other)
            if own is None:  # What a repository's chart holds is not known.
                return bool(theirs and theirs.defines and not theirs.uses)
            return bool(own.uses & theirs.defines if theirs else own.uses)

        left, done = sorted(self.charts), []
        while left:
            free = [name for name in left if not set(self.charts[name].after) & set(left)]
            done.append(min(free, key=lambda name: any(may_need(name, o) for o in left)))
            left.remove(done[-1])
        return done

    def applied(self, owned: Owned) -> list[Applied]:
        """Every object, in the order of its stage."""
        existing = {*kinds.NAMESPACES, *owned.namespaces}
        declared = {m.identity.name for m in self.manifests if _is_namespace(m)}
        patched = {m.identity.name for m in self.manifests if _is_namespace(m) and m.asks_to_patch}
        early = existing | (declared - patched) | {each.namespace for each in self.charts.values()}
        found = []
        for each in self.manifests:
            own, stage = each.identity, each.identity.stage
            patch = each.asks_to_patch or own.exists_already
            if _is_namespace(each):
                patch |= own.name in existing
                stage = stage if own.name in early else Stage.LATE_NAMESPACES
            elif each.asks_to_patch or (own.namespace and own.namespace not in early):
                stage = max(stage, Stage.LATE_SETTINGS)
            found.append(Applied(each, stage, patch))
        # Without these, removing a Namespace's file would delete all that is still in it.
        used = early | {each.identity.namespace for each in self.manifests}
        for name in sorted(used - declared - existing - {""}):
            body = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
            stage = Stage.DEFINITIONS if name in early else Stage.LATE_NAMESPACES
            found.append(Applied(Manifest(Identity.of(body), body, ""), stage, implied=True))
        return sorted(found, key=lambda each: each.stage)


def _is_namespace(manifest: Manifest) -> bool:
    return manifest.identity.built_in_kind == "Namespace"


def _nulls(value: Any, key: str) -> Iterator[str]:
    if value is None:
        yield key
    for inner, each in value.items() if isinstance(value, dict) else ():
        yield from _nulls(each, f"{key}.{inner}")
