"""The images and charts that the workloads fetch, as far as they can be known without Helm."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import astuple
from typing import Any, NamedTuple

from kubeloft.clients.oci import Reference
from kubeloft.errors import KubeloftError
from kubeloft.features.workloads.charts import LocalChart
from kubeloft.features.workloads.kinds import inside
from kubeloft.features.workloads.spec import ChartSpec
from kubeloft.plan import Plan
from kubeloft.versions import Chart

_IMAGE = re.compile(r"""\bimage: +((?:\{\{[^{}\n]*\}\}|[^\s,{}#])+)""")
_ACTION = re.compile(r"\{\{-?(.*?)-?\}\}")


class Fetched(NamedTuple):
    certain: list[str]  # Images of the manifests' pods, and those that a chart's `images` lists.
    likely: list[str]  # Of custom objects and templates, which may never become a pod.
    charts: list[Chart]

    @property
    def images(self) -> list[str]:
        return sorted([*self.certain, *self.likely])


def of(plan: Plan) -> Fetched:
    """Without what `plan.artifacts` has already."""
    own = plan.workloads
    certain = [image for each in own.charts.values() for image in each.images]
    likely = [i for name, each in own.local.items() for i in _of_chart(each, own.charts[name])]
    for each in own.manifests:
        if not each.defines:
            (certain if each.identity.built_in_kind else likely).extend(_of_pods(each.body))
    sure = _pullable(certain, plan) - set(plan.artifacts.images)
    unsure = _pullable(likely, plan) - set(plan.artifacts.images) - sure
    charts = {chart for each in own.charts.values() if (chart := each.published)}
    charts -= set(plan.artifacts.charts)
    return Fetched(sorted(sure), sorted(unsure), sorted(charts, key=astuple))


def _pullable(names: Iterable[str], plan: Plan) -> set[str]:
    """By their full names, and without those of a registry inside the cluster."""
    inner = rf"(localhost|127\.[.\d]+|.*\.svc(\.{re.escape(plan.facts.dns_domain)})?)(:\d+)?"
    found = set()
    for name in names:
        with suppress(KubeloftError):  # A placeholder, which an operator or a webhook fills in.
            if not re.fullmatch(inner, (ref := Reference.parse(name)).registry):
                found.add(str(ref))
    return found


def _of_pods(value: Any, key: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for inner, each in value.items():
            yield from _of_pods(each, inner)
    for each in value if isinstance(value, list) else ():
        if key in ("containers", "initContainers"):
            image, policy = inside(each, "image"), inside(each, "imagePullPolicy")
        elif key == "volumes":
            image, policy = (inside(each, "image", k) for k in ("reference", "pullPolicy"))
        else:
            yield from _of_pods(each)
            continue
        if isinstance(image, str) and policy != "Never":
            yield image


def _of_chart(chart: LocalChart, spec: ChartSpec) -> Iterator[str]:
    """Each `image:` whose actions are no more than values, `default` and `quote`."""
    about, defaults = chart.document("Chart.yaml"), chart.document("values.yaml")

    def term(text: str) -> Any:
        match text.strip().removeprefix("$").split("."):
            case ["", "Values", *path] if all(re.fullmatch(r"\w+", each) for each in path):
                given = inside(spec.values, *path)
                return inside(defaults, *path) if given is None else given
            case ["", "Chart", "AppVersion"]:
                return about.get("appVersion")
        if found := re.fullmatch(r'\s*"([^"]*)"\s*', text):
            return found[1]
        raise LookupError

    def action(found: re.Match[str]) -> str:
        first, *functions = (each.strip() for each in found[1].split("|"))
        value = term(first)
        for each in functions:
            if each.startswith("default "):
                value = value or term(each.removeprefix("default "))
            elif each not in ("quote", "toString"):
                raise LookupError
        if isinstance(value, bool) or not isinstance(value, str | int):
            raise LookupError
        return str(value)

    for name, content in chart.files.items():
        if name.startswith("templates/") and not name.startswith("templates/tests/"):
            for text in _IMAGE.findall(content.decode(errors="replace")):
                with suppress(LookupError):
                    yield _ACTION.sub(action, text).strip("\"'")
