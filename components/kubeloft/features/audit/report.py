"""Every check on every node that it applies to, as the command's JSON."""

from collections.abc import Mapping
from typing import Any

from kubeloft.errors import KubeloftError
from kubeloft.features.audit import benchmark
from kubeloft.features.audit.machines import Machine
from kubeloft.features.audit.rules import Check, Fault

NO_ANSWER = Fault("the node did not answer", "none: see `kubeloft status`")
Answer = Machine | KubeloftError


def report(roles: Mapping[str, str], answers: Mapping[str, Answer]) -> dict[str, Any]:
    checks = [_result(each, roles, answers) for each in benchmark.CHECKS]
    return {
        "benchmark": benchmark.NAME,
        "passed": all(each["result"] != "fail" for each in checks),
        "unreachable": {k: str(each) for k, each in answers.items() if isinstance(each, Exception)},
        "checks": checks,
    }


def _result(
    check: Check, roles: Mapping[str, str], answers: Mapping[str, Answer]
) -> dict[str, Any]:
    faults = {
        node: check.fault(answer) if isinstance(answer, Machine) else NO_ANSWER
        for node, answer in answers.items()
        if _applies(check.program, roles[node], answer)
    }
    failures = [{"node": node, **fault._asdict()} for node, fault in faults.items() if fault]
    return {
        "number": check.number,
        "title": check.title,
        "result": "fail" if failures else "pass" if faults else "skip",
        "nodes": list(faults),
        "failures": failures,
    }


def _applies(program: str, role: str, answer: Answer) -> bool:
    # etcd may have a pool of its own or be external, and a pod network may replace kube-proxy.
    has = not isinstance(answer, Machine) or program in {*answer.running, *answer.applied}
    if program == "etcd":
        return role == "etcd" or (role == "control-plane" and has)
    if program == "kube-proxy":
        return has
    return program == "kubelet" or role == "control-plane"
