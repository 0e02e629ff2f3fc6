"""The command line."""

import signal
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import cyclopts
from cyclopts import Parameter, validators

from conformance import causes, clusters, images, programs
from conformance.suite import Suite
from conformance.summary import summarize
from kubeloft.errors import KubeloftError
from kubeloft.toolchain import progress, tools

Flag = Annotated[bool, Parameter(negative=())]


def main(
    *,
    hardening: Flag = False,
    kubeconfig: Path | None = None,
    stand_ins: Flag = False,
    focus: Annotated[tuple[str, ...], Parameter(negative=())] = (),
    processes: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 12,
    results: Path | None = None,
) -> None:
    """Run Kubernetes's conformance suite. Exits with 1 on a failure that has no known cause.

    Args:
        hardening: Make the lab cluster with `hardening: cis`.
        kubeconfig: Test this cluster, and make none.
        stand_ins: With --kubeconfig, for a cluster on the lab: use the stand-in images.
        focus: Run only the tests whose names match this regular expression. May be repeated.
        processes: How many tests run at once, not counting the slow ones.
        results: An empty or new folder for the logs and reports. Default: a temporary one.
    """
    if hardening and kubeconfig:
        raise KubeloftError("--hardening is for a new lab cluster: drop it, or --kubeconfig.")
    lab = stand_ins or not kubeconfig
    version = clusters.version_of(kubeconfig) if kubeconfig else images.VERSION
    if lab and version != images.VERSION:
        raise KubeloftError(f"The stand-in images are for {images.VERSION}, not {version}.")
    folder = _folder(results)
    suite = Suite(programs.build(version), folder, focus)
    selected = suite.select()
    environment = dict(tools.ensure())  # For kubectl.
    if lab:
        images.publish()
        (folder / "repositories.yaml").write_text(images.REPOSITORIES)
        environment["KUBE_TEST_REPO_LIST"] = str(folder / "repositories.yaml")
    with nullcontext(kubeconfig) if kubeconfig else clusters.on_the_lab(version, hardening) as file:
        found = suite.run(selected, file.absolute(), environment, processes, progress.say)
        summary = summarize(selected, found, causes.ON_THE_LAB if lab else ())
        (folder / "summary.txt").write_text(f"{summary.text}\n")
        print(summary.text, f"The logs and reports are in {folder}.", sep="\n", flush=True)
    sys.exit(not summary.ok)


def _folder(chosen: Path | None) -> Path:
    if chosen is None:
        return Path(tempfile.mkdtemp(prefix="conformance-"))
    # An earlier run's report would be read as this one's.
    if chosen.exists() and (not chosen.is_dir() or any(chosen.iterdir())):
        raise KubeloftError(f"--results: {chosen} is not an empty folder. Name a new one.")
    chosen.mkdir(parents=True, exist_ok=True)
    return chosen.absolute()


signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the cluster is removed.
try:
    cyclopts.run(main)
except KubeloftError as error:
    sys.exit(str(error))
