"""The keys `manifests` and `charts`."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from kubeloft.model import LABEL, Counter, Line, Many, Spec, matching
from kubeloft.versions import Chart

_OCI = "oci://"
_VERSION = r"v?\d+\.\d+\.\d+(-[-.\w]+)?(\+[-.\w]+)?"


def _path(text: str) -> str:
    if not text:
        raise ValueError("expected a file or a folder, such as manifests")
    if "://" in text:
        raise ValueError("expected a file or a folder; download it into the project")
    return text


def _repository(url: str) -> str:
    if re.match(r"\w+://[^/]*@", url):
        raise ValueError(
            "holds a login; use `helm registry login`, or `helm pull` the chart into the project"
        )
    if not re.fullmatch(r"(https?|oci)://[^\s/?#]+(/[^\s?#]*)?", url):
        raise ValueError("expected a URL such as https://charts.example or oci://ghcr.io/team")
    return url.rstrip("/")


def _text(value: Any) -> Any:
    """So that `version: 1.2` is told what a version is, and not only to use quotes."""
    return str(value) if isinstance(value, float) else value


ManifestPath = Annotated[Line, AfterValidator(_path)]
ReleaseName = Annotated[
    str,
    matching(
        r"[a-z0-9]([-a-z0-9]{0,51}[a-z0-9])?",
        "a release's name is at most 53 lower-case letters, digits and hyphens",
    ),
]
Namespace = Annotated[str, matching(LABEL, "expected at most 63 of a-z, 0-9 and inner hyphens")]
Exact = Annotated[
    str, matching(_VERSION, "expected one whole version, such as 1.2.3"), BeforeValidator(_text)
]
Image = Annotated[
    str, matching(r"[a-z0-9][-\w.:/@]*", "expected an image such as ghcr.io/team/app:1.2")
]


class ChartSpec(Spec):
    """A Helm release, named by its key. Text alone is short for `chart`."""

    short_for = "chart"
    chart: Line = Field(
        description="A folder or a `.tgz`, from the project's root; a name in `repository`; or "
        "an `oci://` URL."
    )
    repository: Annotated[Line, AfterValidator(_repository)] | None = Field(
        default=None, description="An `https://`, `http://` or `oci://` URL."
    )
    version: Exact | None = Field(
        default=None, description="Required, unless the chart is in the project."
    )
    namespace: Namespace = Field(default="default", description="Created if it does not exist.")
    values: dict[str, Any] = Field(
        default={}, repr=False, description="Helm values. They are stored encrypted."
    )
    after: Many[ReleaseName] = Field(default=(), description="Charts to install before this one.")
    wait: bool = Field(
        default=False, description="Wait until its pods are ready, up to `rollout.readySeconds`."
    )
    images: Many[Image] = Field(default=(), description="Added to bundles and mirror checks.")
    reapply: Counter = Field(default=0, description="Raise it to upgrade an unchanged release.")

    @model_validator(mode="after")
    def _names_one_chart(self) -> Self:
        if "://" in self.chart and (self.repository or not self.chart.startswith(_OCI)):
            raise ValueError("give the URL as `repository`, and the name alone as `chart`")
        if (source := self._source) is None:
            return self
        repository, name = source
        _repository(repository)
        if not re.fullmatch(r"\w[-\w.]*", name, re.ASCII):
            raise ValueError("`chart` must end in the chart's name alone, with no path or tag")
        if self.version is None:
            raise ValueError("needs a `version`, so that every run installs the same chart")
        return self

    @property
    def published(self) -> Chart | None:
        """None for a chart in the project."""
        return Chart(*self._source, self.version or "") if self._source else None

    @property
    def _source(self) -> tuple[str, str] | None:
        if self.chart.startswith(_OCI):
            repository, _, name = self.chart.rpartition("/")
            return repository, name
        return (self.repository, self.chart) if self.repository else None
