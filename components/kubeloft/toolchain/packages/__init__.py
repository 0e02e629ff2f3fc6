"""The `packages` source: everything made from conda-forge, Debian and Go modules."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from kubeloft import versions
from kubeloft.toolchain.packages import conda, go, host, kubernetes, recipes
from kubeloft.toolchain.packages.host import problems

__all__ = ["install_kubernetes_plugin", "install_tools", "problems"]

# The newest on conda-forge, and proxies refuse its Go module. It works with a newer CLI.
LANGUAGE_HOST = "3.125.0"
T = TypeVar("T")


def install_tools(folder: Path, kubernetes_version: str) -> None:
    """Put Pulumi, its Python language host and kubectl in `folder`."""
    host.ensure()
    pulumi, language, kubectl = _together(
        [
            lambda: go.build(recipes.pulumi(versions.PULUMI)),
            lambda: conda.package("pulumi-sdk-python", LANGUAGE_HOST),
            lambda: kubernetes.program("kubectl", kubernetes_version),
        ]
    )
    # Not symbolic links: Pulumi warns unless its language host lies beside its real file.
    for program in (pulumi / "pulumi", *language.glob("bin/pulumi-*"), kubectl):
        (folder / program.name).hardlink_to(program)


def install_kubernetes_plugin(folder: Path, version: str) -> None:
    name = "pulumi-resource-kubernetes"
    (folder / name).hardlink_to(go.build(recipes.kubernetes_plugin(version)) / name)


def _together(jobs: Iterable[Callable[[], T]]) -> list[T]:
    """Run the jobs side by side, so that some download while another compiles."""
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(lambda job: job(), jobs))
