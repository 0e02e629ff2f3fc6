"""The tables against the real programs, which here only parse their flags."""

import re
import subprocess
import tomllib

import pytest

from kubeloft.offline.packages import downloads, go, recipes
from kubeloft.settings import values
from kubeloft.settings.fixed import HOSTS
from kubeloft.settings.tables import Table
from kubeloft.versions import CONTAINERD, Version
from kubeloft.versions.minors import MINORS
from tests.settings.stacks import SECTIONS, kubelet_settings, plan, pod_flags, problems
from tests.support import sites

BUILT = [(name, each) for name in SECTIONS if name != "etcd" for each in ("1.33.4", "1.34.3")]
SAMPLES = {
    "bool": ["T", "yes", ""],
    "int32": ["0x1f", "017", "08", "1_0", "-1", "+1", "2147483648", "1.0", "1e3", ""],
    "uint64": ["-1", "18446744073709551615", "18446744073709551616"],
    "float": ["1e-3", ".5", "5.", "0x1p-2", "1,5", "Inf", ""],
    "duration": ["0", "5", "1.5h", ".5m1s", "-1s", "1d", "1µs", "1 s", "s", ""],
    "ip": ["::1", "localhost", "10.0.0.256", ""],
}


def _run(name, version, *arguments):
    if name == "etcd":
        program = go.build(recipes.etcd(version)) / name
    else:
        program = downloads.kubernetes(name, version)
    run = subprocess.run(
        [program, *arguments, "--help"], capture_output=True, text=True, timeout=60
    )
    return run.returncode, run.stdout + run.stderr


def _table(name, version):
    return Table(name, Version.parse(version)).rows


@pytest.mark.engine
@pytest.mark.parametrize(("name", "version"), [*BUILT, ("etcd", "3.6.5")])
def test_the_flags_are_those_that_the_program_takes(name, version):
    rows = _table(name, version)
    listed = dict(
        re.findall(r"^ {2,6}(?:-\w, )?--([-\w.]+)(?: (\w+))?", _run(name, version)[1], re.M)
    )

    assert len(listed) > 50
    assert listed.keys() - rows.keys() == set()
    if name != "etcd":  # Its help gives defaults, not types.
        same = {"int": "int64", "uint": "uint64", "float32": "float", "strings": "list", "": "bool"}
        typed = {flag: same.get(kind, kind) for flag, kind in listed.items()}
        known = {
            f: kind for f, kind in typed.items() if kind in values.TYPES and rows[f] != "other"
        }
        assert known == {flag: rows[flag] for flag in known}
    # The rest are hidden, or came with a later patch.
    hidden = rows.keys() - listed.keys()
    lacking = {
        f
        for f in hidden
        if re.search("unknown flag|not defined", _run(name, version, f"--{f}=0")[1])
    }
    assert len(lacking) <= (3 if name == "etcd" else 0), lacking


@pytest.mark.engine
@pytest.mark.parametrize(("name", "version"), BUILT)
def test_the_feature_gates_are_those_that_the_program_lists(name, version):
    rows = _table("gates", version)
    found = re.findall(r"(\w+)=true\|false \((\w+) - default=(\w+)\)", _run(name, version)[1])

    assert len(found) > 100
    for gate, stage, default in found:
        if (name, gate) == ("kube-controller-manager", "WatchListClient"):
            continue  # It has a default of its own there, and no gate depends on it.
        state = "on" if default == "true" else "off"
        assert rows[gate] in (f"{stage.lower()} {state}", f"locked {state}", "other"), gate


@pytest.mark.engine
@pytest.mark.parametrize("version", ["1.33.4", "1.34.3"])
def test_the_api_server_refuses_to_move_just_the_gates_that_are_locked(version):
    rows = _table("gates", version)
    flipped = {
        gate: row.endswith("off")
        for gate, row in rows.items()
        if row.startswith(("locked", "ga", "depr"))
    }

    def complaints(gates):
        flag = ",".join(f"{gate}={flipped[gate]}" for gate in gates)
        # It reads the gates, and only then prints its version and exits.
        command = [
            downloads.kubernetes("kube-apiserver", version),
            f"--feature-gates={flag}",
            "--version",
        ]
        return subprocess.run(command, capture_output=True, text=True, timeout=60).stderr

    while unknown := re.search(r"unrecognized feature gate: (\w+)", said := complaints(flipped)):
        del flipped[unknown[1]]  # Another patch has it.

    locked = set(re.findall(r"cannot set feature gate (\w+) to \w+, feature is locked", said))
    assert len(locked) > 20
    assert locked >= {gate for gate in flipped if rows[gate].startswith("locked")}


@pytest.mark.engine
@pytest.mark.parametrize("version", ["1.33.4", "1.34.3"])
def test_the_admission_plugins_are_those_that_the_api_server_lists(version):
    text = " ".join(_run("kube-apiserver", version)[1].split())
    listed = re.search(r"--enable-admission-plugins .*? admission plugins: ([\w, ]+)\.", text)[1]

    assert set(listed.split(", ")) == set(_table("admission", version))


@pytest.mark.engine
@pytest.mark.parametrize("kind", SAMPLES)
def test_values_are_read_as_the_programs_read_them(kind):
    name, version = ("etcd", "3.6.5") if kind == "uint64" else ("kube-scheduler", "1.34.3")
    flag = min(each for each, own in _table(name, version).items() if own == kind)

    taken = {each: _run(name, version, f"--{flag}={each}")[0] == 0 for each in SAMPLES[kind]}

    assert {each: values.fits_flag(kind, each) for each in SAMPLES[kind]} == taken


@pytest.mark.parametrize("minor", MINORS)
def test_kubelofts_own_settings_are_in_the_tables_of_every_minor(minor):
    stack = {"version": f"1.{minor}", "monitoring": True}
    made = plan(stack)
    config, arguments = kubelet_settings(sites.site(made, "apps-1"))
    own = dict(each[2:].split("=", 1) for each in arguments if each.startswith("--"))
    stack |= {"kubelet": {"config": config}}
    for pod, section in SECTIONS.items():
        if pod != "kubelet":
            stack[section] = {
                "extraArgs": pod_flags({"version": f"1.{minor}", "monitoring": True}, pod)
            }

    assert problems(stack) == []
    assert plan(stack).warnings() == made.warnings()
    assert own.keys() <= Table("kubelet", made.version).rows.keys()
    assert Table("kubelet", made.version).is_current
    assert Table("etcd", Version.parse(MINORS[minor].etcd)).is_current


@pytest.mark.engine
def test_containerd_does_with_keys_of_version_2_what_the_warnings_say(tmp_path):
    old = {"registry": {"mirrors": {"a.example": {}}}, "containerd": {"runtimes": {"own": {}}}}
    made = plan({"containerd": {"config": {"plugins": {"io.containerd.grpc.v1.cri": old}}}})
    file = tmp_path / "config.toml"
    file.write_text(sites.files(made, "apps-1")["/etc/containerd/config.toml"].text)
    program = go.build(recipes.containerd(CONTAINERD)) / "containerd"

    dump = subprocess.check_output([program, "--config", file, "config", "dump"], text=True)

    plugins = tomllib.loads(dump)["plugins"]
    assert HOSTS not in plugins["io.containerd.cri.v1.images"]["registry"]["config_path"]
    assert set(plugins["io.containerd.cri.v1.runtime"]["containerd"]["runtimes"]) == {"runc"}
