"""The suite, its runner and the programs of its test images, built from Go modules."""

from dataclasses import replace
from pathlib import Path

from kubeloft.offline.packages import go, recipes

_MODULE = "k8s.io/kubernetes"
_PROGRAMS = {
    "e2e.test": f"{_MODULE}/test/e2e",
    "ginkgo": "github.com/onsi/ginkgo/v2/ginkgo",
    "agnhost": f"{_MODULE}/test/images/agnhost",
    "nnp": f"{_MODULE}/test/images/nonewprivs",
    "sample-apiserver": "k8s.io/sample-apiserver",
}


def build(version: str) -> Path:
    """Return the folder that holds them all. They share a module graph, and so most packages."""
    return go.build(replace(recipes.kubernetes(version), name="conformance", programs=_PROGRAMS))


def source(version: str) -> Path:
    return go.source(_MODULE, f"v{version}")
