"""How `kubeloft audit` judges what a node says. The lab's test runs the script that says it."""

from base64 import b64encode

import pytest

from kubeloft.errors import KubeloftError
from kubeloft.features.audit import benchmark, machines
from kubeloft.features.audit.report import report
from kubeloft.features.audit.rules import Setting

API, CONFIG = "kube-apiserver", "/etc/kubeloft/kubelet.yaml"


def sent(kind, name, text):
    return " ".join(["audit", kind, *(b64encode(each.encode()).decode() for each in (name, text))])


def process(name, *flags):
    return sent("process", name, "".join(f"{each}\0" for each in (name, *flags)))


def applied(name, *flags):
    return sent("applied-manifest", name, f"spec: {{containers: [command: {[name, *flags]}]}}")


def kubelet(config, *flags):
    return process("kubelet", f"--config={CONFIG}", *flags), sent("file", CONFIG, config)


def audited(*lines, role="control-plane"):
    answer = machines.read("\n".join(["A login's banner", *lines, "audit mark end"]))
    return {each["number"]: each for each in report({"n": role}, {"n": answer})["checks"]}


def failure(number, *lines):
    (only,) = audited(*lines)[number]["failures"]
    return only["found"], only["mend"]


@pytest.mark.parametrize(
    ("number", "flags", "result"),
    [
        ("1.2.15", ["--profiling=false"], "pass"),
        ("1.2.15", [], "fail"),
        ("1.2.15", ["--profiling=false", "--profiling"], "fail"),
        ("1.2.2", [], "pass"),
        ("1.2.2", ["--token_auth_file", "/a"], "fail"),
        ("1.2.4", ["--kubelet-client-certificate=/a"], "fail"),
        ("1.2.6", [], "fail"),
        ("1.2.6", ["--authorization-mode=AlwaysAllow", "--authorization-mode=RBAC"], "fail"),
        ("1.2.7", ["--authorization-mode=Node,RBAC"], "pass"),
        ("1.2.12", ["--disable-admission-plugins=ServiceAccount"], "fail"),
        ("1.2.18", ["--audit-log-maxbackup=9"], "fail"),
        ("1.2.18", ["--audit-log-maxbackup=10"], "pass"),
        ("1.3.6", ["--feature-gates=A=true,RotateKubeletServerCertificate=false"], "fail"),
        ("1.3.7", [], "fail"),
        ("1.3.7", ["--bind-address=::"], "fail"),
        ("1.3.7", ["--bind-address=::1"], "pass"),
        ("2.3", ["-auto-tls"], "fail"),
        ("2.3", ["--config-file=/a"], "fail"),
        ("4.2.1", [], "fail"),
        ("4.3.1", ["--metrics-bind-address=[::]:10249"], "fail"),
        ("4.3.1", ["--metrics-bind-address=127.0.0.1:10249"], "pass"),
    ],
)
def test_flags_are_read_as_the_program_reads_them(number, flags, result):
    (check,) = (each for each in benchmark.CHECKS if each.number == number)

    assert audited(process(check.program, *flags))[number]["result"] == result


def test_every_check_of_a_setting_can_fail_and_can_pass():
    values = ("", "true", "false", "100", "127.0.0.1", "AlwaysAllow,AlwaysAdmit,Node,RBAC")
    values += (
        "NodeRestriction,ServiceAccount,NamespaceLifecycle",
        "RotateKubeletServerCertificate=0",
    )

    for check in (each for each in benchmark.CHECKS if isinstance(each, Setting)):
        assert set(map(check.accepts, values)) == {True, False}, check.number


def test_a_file_takes_the_place_of_flags_where_the_program_says_so():
    checks = audited(
        process(API, "--authorization-config=/a"),
        sent("file", "/a", "authorizers: [{type: Node}]"),
        process("kube-scheduler", "--config=/s", "--profiling=false"),
        sent("file", "/s", "kind: KubeSchedulerConfiguration"),
        process("etcd"),
        sent("environment", "etcd", "ETCD_AUTO_TLS=true\0"),
    )

    results = [checks[each]["result"] for each in ("1.2.7", "1.2.8", "1.4.1", "2.3")]
    assert results == ["pass", "fail", "fail", "fail"]


def test_the_kubelets_flags_win_over_its_drop_ins_and_those_over_its_file():
    drop_in = sent("file", "/d/1.conf", "authentication: {anonymous: {enabled: true}}")

    def result(*flags):
        return audited(*kubelet("kind: K", *flags), drop_in)["4.2.1"]["result"]

    assert result() == "pass"
    assert result("--config-dir=/d") == "fail"
    assert result("--config-dir=/d", "--anonymous-auth=false") == "pass"


def test_a_file_that_the_kubelet_has_not_read_passes_nothing():
    found, _ = failure("4.2.1", *kubelet("kind: K"), f"audit newer {CONFIG}")

    assert found == f"{CONFIG} has changed since kubelet read it"


def test_the_key_depends_on_what_the_last_run_applied():
    on, hardened = process(API, "--profiling=true"), "audit mark hardened"

    assert failure("1.2.15", on, applied(API))[1] == "hardening: cis"
    assert failure("1.2.15", on, applied(API, "--profiling=false"))[1] == "repair"
    assert failure("1.2.15", on, applied(API, "--profiling=true"), hardened) == (
        "profiling is true",
        "apiServer.extraArgs.profiling",
    )


def test_modes_and_owners():
    shared = "audit stat admin.conf 640 root:ops /etc/kubernetes/admin.conf"
    unit = "audit stat kubelet-unit %s root:root /a b"

    assert audited(unit % 400)["4.1.1"]["result"] == "pass"
    assert failure("4.1.1", unit % 604, "audit mark hardened") == ("/a b has mode 604", "repair")
    assert failure("4.1.1")[0] == "it is missing"
    assert failure("1.1.14", shared, "audit mark admin-group")[1] == "controlPlane.adminGroup"


def test_a_program_that_should_run_and_does_not_fails():
    assert failure("1.2.2") == ("kube-apiserver is not running", "repair")
    assert failure("2.3", applied("etcd")) == ("etcd is not running", "repair")
    assert [audited()[each]["result"] for each in ("2.3", "4.3.1")] == ["skip", "skip"]
    assert audited(role="etcd")["2.3"]["result"] == "fail"
    assert audited(role="worker")["1.2.2"]["result"] == "skip"


@pytest.mark.parametrize("answer", [KubeloftError("no route"), process("kubelet")])
def test_a_node_with_no_whole_answer_fails_every_check(answer):
    found = report({"n": "control-plane"}, {"n": machines.read(answer)})

    assert (found["passed"], list(found["unreachable"])) == (False, ["n"])
    assert {each["result"] for each in found["checks"]} == {"fail"}
