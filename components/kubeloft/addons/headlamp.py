"""Headlamp, a web UI, from its upstream chart."""

from collections.abc import Sequence

from pydantic import Field

from kubeloft import model
from kubeloft.needs import Facts, Needs, Object, Part, Release
from kubeloft.versions import Chart

_REPOSITORY = "https://kubernetes-sigs.github.io/headlamp"


class Headlamp(Part):
    replicas: model.Whole = Field(default=1, ge=1, le=10, description="How many pods serve it.")
    version: model.Release = Field(default="0.45.0", description="Of its chart and its image.")

    def needs(self, facts: Facts) -> Needs:
        image = f"ghcr.io/headlamp-k8s/headlamp:v{self.version}"
        return Needs(other_images=(image,), charts=(self._chart,))

    def objects(self, facts: Facts) -> Sequence[Object]:
        values = {
            "replicaCount": self.replicas,
            # The chart would make its pod a cluster admin. Each user brings a token instead.
            "clusterRoleBinding": {"create": False},
            "config": {"oidc": {"secret": {"create": False}}},
            "resources": {"requests": {"cpu": "20m", "memory": "64Mi"}},
        }
        return [Release("headlamp", "headlamp", self._chart, values)]

    @property
    def _chart(self) -> Chart:
        return Chart(_REPOSITORY, "headlamp", self.version)
