"""Runs the suite through Ginkgo, in stages."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from conformance import reports
from conformance.reports import Result
from kubeloft.errors import KubeloftError

# Each group's label filter. The groups of one stage run side by side: slow tests mostly wait, and
# would hold up the end if they were shuffled among the rest.
_STAGES = (
    {"slow": "Slow && !Serial && !Disruptive", "parallel": "!Slow && !Serial && !Disruptive"},
    {"serial": "Serial || Disruptive"},
)


def group_of(test: Result) -> str:
    if test.labels & {"Serial", "Disruptive"}:
        return "serial"
    return "slow" if "Slow" in test.labels else "parallel"


@dataclass(frozen=True)
class Suite:
    programs: Path
    folder: Path  # For each group's log and report.
    focus: Sequence[str]

    def select(self) -> list[Result]:
        """The tests that a run would take. This needs no cluster."""
        with self._ginkgo("selected", "Conformance", ["--dry-run"], [], {}) as process:
            status = process.wait()
        if status:
            raise KubeloftError(f"Listing the tests failed: see {self.folder}/selected.log.")
        found = reports.read(self.folder / "selected.json")
        for each in self.folder.glob("selected.*"):  # A dry run reports every test as passed.
            each.unlink()
        if not found:
            raise KubeloftError(f"No conformance test matches --focus {' or '.join(self.focus)}.")
        return found

    def run(
        self,
        selected: Sequence[Result],
        kubeconfig: Path,
        environment: Mapping[str, str],
        processes: int,
        say: Callable[[str], None],
    ) -> list[Result]:
        # Dumping the nodes' logs needs SSH logins that the suite does not have.
        cluster = ["--provider=skeleton", f"--kubeconfig={kubeconfig}", "--disable-log-dump"]
        results = []
        for stage in _STAGES:
            start, running = time.monotonic(), {}
            with ExitStack() as ending:
                for group, labels in stage.items():
                    if count := sum(group_of(each) == group for each in selected):
                        say(f"Running {count} {group} tests: {self.folder / group}.log")
                        width = 1 if group == "serial" else min(count, processes)
                        options = [f"--procs={width}", "-v"]
                        chosen = f"Conformance && ({labels})"
                        started = self._ginkgo(group, chosen, options, cluster, environment)
                        running[group] = ending.enter_context(started)
                for group, process in running.items():
                    process.wait()
                    results += reports.read(self.folder / f"{group}.json")
            if running:
                say(f"The {' and '.join(running)} tests took {time.monotonic() - start:.0f} s")
        return results

    @contextmanager
    def _ginkgo(
        self,
        name: str,
        labels: str,
        options: Sequence[str],
        arguments: Sequence[str],
        environment: Mapping[str, str],
    ) -> Iterator[subprocess.Popen[bytes]]:
        command = [
            str(self.programs / "ginkgo"),
            *("--no-color", "--silence-skips", "--timeout=6h", f"--label-filter={labels}"),
            *(f"--output-dir={self.folder}", f"--json-report={name}.json"),
            f"--junit-report={name}.xml",
            *(f"--focus={each}" for each in self.focus),
            *options,
            *(str(self.programs / "e2e.test"), "--", *arguments),
        ]
        with (self.folder / f"{name}.log").open("wb") as log:
            process = subprocess.Popen(
                command,
                cwd=self.folder,
                env={**os.environ, **environment},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            yield process
        finally:
            _stop(process)


def _stop(process: subprocess.Popen[bytes]) -> None:
    """On an interrupt, Ginkgo deletes its namespaces and reports what it has so far."""
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGINT)
        try:
            process.wait(60)
        except (subprocess.TimeoutExpired, KeyboardInterrupt):
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
