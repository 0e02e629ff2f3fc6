"""The cluster under test: a new one on the lab, or the one that a kubeconfig names."""

import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kubeloft.errors import KubeloftError
from kubeloft.offline.packages import host
from kubeloft.toolchain import progress, tools
from tests.support.clusters import Stack, pools


@contextmanager
def on_the_lab(version: str, hardening: bool) -> Iterator[Path]:
    """Yield the kubeconfig of a 1 + 2 cluster with no route out. The suite needs two workers."""
    extra = {"hardening": "cis"} if hardening else {}
    with tempfile.TemporaryDirectory() as folder:
        stack = Stack(Path(folder), version=version, pools=pools(1, 2), **extra)
        try:
            with progress.step("Making the cluster"):
                stack.up()
            yield Path(folder, "kubeconfig")
        finally:
            stack.clean_up()


def version_of(kubeconfig: Path) -> str:
    if not kubeconfig.is_file():
        raise KubeloftError(f"--kubeconfig: {kubeconfig} is not a file.")
    ask = ("kubectl", f"--kubeconfig={kubeconfig}", "--request-timeout=20s", "get", "--raw")
    answer = json.loads(host.run(*ask, "/version", env=tools.ensure()))
    return str(re.split(r"[-+]", answer["gitVersion"])[0]).removeprefix("v")
