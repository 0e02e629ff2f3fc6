"""From Ginkgo's report to the verdict."""

import json

import pytest

from conformance import reports
from conformance.causes import Cause
from conformance.reports import Result
from conformance.summary import summarize

SELECTED = [Result("DNS resolves", "passed"), Result("DNS caches", "passed")]
CAUSES = [Cause("caches", "no such device", "The kernel lacks it.")]


def spec(text, state, message=None, kind="It"):
    return {
        "ContainerHierarchyTexts": ["DNS"] if text else None,
        "ContainerHierarchyLabels": [["Serial"], None] if text else None,
        "LeafNodeType": kind,
        "LeafNodeText": text,
        "LeafNodeLabels": None,
        "State": state,
        **({"Failure": {"Message": message}} if message else {}),
    }


@pytest.fixture
def judge(tmp_path):
    def run(*specs, reasons=None):
        specs = [spec("resolves", "passed"), spec("was not selected", "skipped"), *specs]
        report = [{"SpecReports": specs, "SpecialSuiteFailureReasons": reasons}]
        (tmp_path / "serial.json").write_text(json.dumps(report))
        return summarize(SELECTED, reports.read(tmp_path / "serial.json"), CAUSES)

    return run


def test_only_selected_tests_count(judge):
    summary = judge(spec("caches", "passed"), spec("", "passed", kind="SynchronizedBeforeSuite"))

    assert summary.ok
    assert summary.text == "2 of 2 passed; 0 failed for a known cause, 0 unexplained, 0 not run."


def test_a_known_cause_excuses_only_its_own_failure(judge):
    known = judge(spec("caches", "failed", "open: no such device"))
    other = judge(spec("caches", "failed", "timed out"))

    assert (known.ok, other.ok) == (True, False)
    assert "FAILED: DNS caches\n  Known cause: The kernel lacks it.\n1 of 2 passed" in known.text
    assert "FAILED: DNS caches\n  Unexplained: timed out" in other.text


@pytest.mark.parametrize(
    ("last", "shown"),
    [
        (spec("caches", "skipped"), "NOT RUN: DNS caches"),
        (spec("caches", "skipped", "needs two nodes"), "SKIPPED: DNS caches"),
        (spec("caches", "timedout", "too slow"), "TIMEDOUT: DNS caches"),
    ],
)
def test_a_test_that_did_not_finish_fails_the_run(judge, last, shown):
    summary = judge(last)

    assert not summary.ok
    assert shown in summary.text


def test_a_failure_outside_the_tests_fails_the_run(judge, tmp_path):
    passed = spec("caches", "passed")

    assert not judge(passed, spec("", "failed", "no nodes", kind="SynchronizedAfterSuite")).ok
    assert not judge(passed, reasons=["Interrupted by User"]).ok
    assert "wrote no report" in summarize([], reports.read(tmp_path / "slow.json"), ()).text
