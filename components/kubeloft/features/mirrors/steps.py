"""The step that makes sure, before any node changes, that the stack's mirrors are complete."""

from collections.abc import Iterator, Sequence
from typing import Any, NotRequired

from typing_extensions import TypedDict

from kubeloft.clients.oci import Reference
from kubeloft.errors import KubeloftError
from kubeloft.features.mirrors.survey import Route, Survey, Unreachable
from kubeloft.features.workloads import artifacts as workloads
from kubeloft.plan import Plan
from kubeloft.platforms import LAB
from kubeloft.spec.sources import Mirror
from kubeloft.toolchain import source, supply
from kubeloft.toolchain.store import chart_name, file_path
from kubeloft.versions import Arch
from kubeloft.waiting import say


class LabImages(TypedDict):
    """The workloads' images, for the mirror that a lab's gateway is."""

    images: list[str]
    arches: list[Arch]
    internet: bool


class Mirrors(TypedDict):
    mirrors: list[dict[str, Any]]  # The fields of `survey.Survey`.
    proxies: dict[str, str]
    noProxy: list[str]
    lab: NotRequired[LabImages]


def request(plan: Plan) -> Mirrors | None:
    """The step's input, which holds passwords; None if no mirror has anything to serve."""
    own = workloads.of(plan)
    surveys, in_lab = list(_surveys(plan, own)), plan.spec.platform.kind == LAB and own.images
    if not (surveys or in_lab):
        return None
    proxies = {"http": plan.spec.proxy.http, "https": plan.spec.proxy.https}
    found: Mirrors = {
        "mirrors": surveys,
        "proxies": {scheme: url.get_secret_value() for scheme, url in proxies.items() if url},
        "noProxy": list(plan.no_proxy),
    }
    if in_lab:
        arches, internet = (
            list(plan.artifacts.arches),
            getattr(plan.spec.platform, "internet", False),
        )
        found["lab"] = LabImages(images=own.images, arches=arches, internet=internet)
    return found


def check(request: Mirrors) -> None:
    # With internet access nodes pull for themselves, and a copy here would pin a moving tag.
    if (lab := request.get("lab")) and not (lab["internet"] and source.chosen() == "upstream"):
        supply.try_lab_images(lab["images"], lab["arches"])
    route, problems = Route(request["proxies"], request["noProxy"]), []
    for each in request["mirrors"]:
        fields: dict[str, Any] = each | {"mirror": Mirror.model_validate(each["mirror"])}
        survey = Survey(**fields)
        try:
            problem = survey.problem(route)
            if problem and survey.advisory:
                say(problem)
            elif problem:
                problems.append(problem)
        except Unreachable as cause:
            say(
                f"{survey.key}: {survey.mirror.url} was not checked, because this machine cannot "
                f"reach it ({cause}). The nodes may."
            )
    if problems:
        raise KubeloftError(*dict.fromkeys(problems))


def _surveys(plan: Plan, own: workloads.Fetched) -> Iterator[dict[str, Any]]:
    spec, artifacts = plan.spec, plan.artifacts
    yield from _of_images(plan, artifacts.images)
    yield from (each | {"workloads": True} for each in _of_images(plan, own.certain))
    for each in _of_images(plan, own.likely):
        yield each | {"workloads": True, "advisory": True}
    if mirror := spec.downloads.mirror:
        urls = [each.url for each in artifacts.downloads]
        urls += [
            each.checksum_url
            for each in artifacts.downloads
            if not (each.sha256 or each.id in spec.downloads.checksums)
        ]
        yield _survey("downloads.mirror", mirror, paths=sorted(set(map(file_path, urls))))
    if (mirror := spec.downloads.charts) and (charts := [*artifacts.charts, *own.charts]):
        yield _survey("downloads.charts", mirror, paths=sorted(map(chart_name, charts)))


def _of_images(plan: Plan, images: Sequence[str]) -> Iterator[dict[str, Any]]:
    mirrors, arches = plan.spec.mirrors, list(plan.artifacts.arches)
    served: dict[str, list[str]] = {}
    for name in images:
        registry = Reference.parse(name).registry
        served.setdefault(registry if registry in mirrors else "*", []).append(name)
    for key in sorted(served.keys() & mirrors.keys()):
        yield _survey(f"mirrors.{key}", mirrors[key], images=served[key], arches=arches)


def _survey(key: str, mirror: Mirror, **wanted: Sequence[str]) -> dict[str, Any]:
    password = mirror.password and mirror.password.get_secret_value()
    return {"key": key, "mirror": mirror.model_dump() | {"password": password}, **wanted}
