"""Flags, feature gates and fields against the tables of the chosen version."""

from functools import reduce

import pytest

from kubeloft.errors import KubeloftError
from kubeloft.model import merged
from kubeloft.plan.reading import from_config
from kubeloft.settings.tables import Table
from kubeloft.spec.stack_file import StackFile
from kubeloft.versions import Version
from tests.settings.stacks import POOLS, SECTIONS, plan, problems, warnings


@pytest.mark.parametrize(
    ("stack", "line"),
    [
        (
            "kubelet: {config: {maxpods: 100}}",
            "kubelet.config.maxpods: 100: kubelet 1.34 has no such field; did you mean `maxPods`?",
        ),
        (
            "kubelet: {config: {maxPods: lots}}",
            'kubelet.config.maxPods: "lots": kubelet cannot parse it; give a whole number (int32)',
        ),
        (
            "featureGates: {NoSuchGate: true}",
            "featureGates.NoSuchGate: true: Kubernetes 1.34 has no such feature gate; remove it",
        ),
        (
            "controllerManager: {extraArgs: {pod-eviction-timeout: 1m}}",
            'controllerManager.extraArgs.pod-eviction-timeout: "1m": '
            "kube-controller-manager 1.34 has no such flag; remove it",
        ),
        (
            "kubelet: {extraArgs: {max-podz: 1}}",
            'kubelet.extraArgs.max-podz: "1": kubelet 1.34 has no such flag; '
            "did you mean `max-pods`?",
        ),
    ],
)
def test_settings_that_can_only_fail_are_refused_once(stack, line):
    assert problems(stack) == [line]


@pytest.mark.parametrize(
    ("stack", "said"),
    [
        ("kubelet: {extraArgs: {max-pods: lots}}", "give a whole number"),
        ("kubelet: {extraArgs: {max-pods: '09'}}", "give a whole number"),
        ("kubelet: {extraArgs: {max-pods: 2147483648}}", "give a whole number"),
        ("kubelet: {extraArgs: {fail-swap-on: 'no'}}", "give true or false"),
        ("apiServer: {extraArgs: {event-ttl: 1d}}", "give a duration"),
        ("apiServer: {extraArgs: {goaway-chance: rare}}", "give a number"),
        ("apiServer: {extraArgs: {audit-log-maxage: [1, x]}}", 'maxage: "x": '),
        ("scheduler: {extraArgs: {bind-address: localhost}}", "give an IP address"),
        ("scheduler: {extraArgs: {etcd-servers: x}}", "kube-scheduler 1.34 has no such flag"),
        ("etcd: {extraArgs: {quota-backend-bytes: 8Gi}}", "give a whole number"),
        ("etcd: {extraArgs: {feature-gates: CompactHashChek=true}}", "`CompactHashCheck`?"),
        ("etcd: {extraArgs: {experimental-memory-mlock: true}}, version: '1.37'", "removed in 3.7"),
        ("kubelet: {extraArgs: {pod-infra-container-image: x}}, version: '1.36'",
         "(removed in 1.35)"),
        ("apiServer: {extraArgs: {tls-curve-preferences: 23}}", "(added in 1.3"),
        ("apiServer: {extraArgs: {enable-admission-plugins: 'AlwaysPullImages, PodSecurity'}}",
         "(item 2): Kubernetes 1.34 has no such admission plugin; did you mean `PodSecurity`?"),
        ("kubelet: {config: {max-pods: 1}}", "did you mean `maxPods`?"),
        ("kubelet: {config: {maxPods: true}}", "give a whole number"),
        ("kubelet: {config: {maxPods: {a: 1}}}", "give a whole number"),
        ("kubelet: {config: {systemReserved: {cpu: 1}}}", "systemReserved.cpu: 1: kubelet cannot"),
        ("kubelet: {config: {shutdownGracePeriod: 30}}", "give a duration"),
        ("kubelet: {config: {tlsCipherSuites: one}}", "give a list"),
        ("kubelet: {config: {authentication: {webhok: {enabled: true}}}}", "mean `webhook`?"),
        ("kubelet: {config: {logging.verbosity: 2}}", "nest the keys"),
        ("kubelet: {config: {reservedMemory: [{numaNod: 0}]}}", "reservedMemory[0].numaNod: 0: "),
        ("kubelet: {config: {evictionHard: {memory.availble: 1Gi}}}", "`memory.available`?"),
        ("kubelet: {config: {featureGates: {ImageVolum: true}}}", "mean `ImageVolume`?"),
        ("kubeProxy: {config: {conntrack: {maxPerCor: 1}}}", "mean `maxPerCore`?"),
        ("kubeProxy: {config: {featureGates: {Nope: true}}}", "kubeProxy.config.featureGates.Nope"),
        ("featureGates: {SidecarContainers: false}", "locks it to true"),
        ("scheduler: {extraArgs: {feature-gates: ImageVolume}}", "write NAME=true"),
        ("featureGates: {GracefulNodeShutdown: false, WindowsGracefulNodeShutdown: false}, "
         "version: '1.35'", "GracefulNodeShutdownBasedOnPodPriority is on, and depends on it"),
        ("featureGates: {GangScheduling: true}, version: '1.35'", "depends on GenericWorkload"),
    ],
)  # fmt: skip
def test_a_refusal_says_what_to_write(stack, said):
    (problem,) = problems(stack)

    assert said in problem


@pytest.mark.parametrize(
    "stack",
    [
        "apiServer: {extraArgs: {kubelet-port: 10250, apiserver-count: 3}}",  # Hidden.
        "controllerManager: {extraArgs: {node-sync-period: 0, concurrent-rc-syncs: 5}}",
        "kubelet: {extraArgs: {housekeeping-interval: 5s, pod-infra-container-image: x, v: 2}}",
        "kubelet: {extraArgs: {max-pods: '0x10', fail-swap-on: F, sync-frequency: 1h.5m}}",
        "kubelet: {extraArgs: {node-labels: [a=b, c=d], max-open-files: '1_000'}}",
        "kubelet: {config: {maxPods: 50.0, memoryThrottlingFactor: 1, logging: null}}",
        "kubelet: {config: {reservedMemory: [{numaNode: 0, limits: {memory: 1024}}]}}",
        "kubelet: {config: {logging: {flushFrequency: 5000000000}}}",
        "featureGates: {SidecarContainers: true, AllAlpha: false, AllBeta: true}",
        "featureGates: {WatchListClient: false, ContextualLogging: true}",  # Of libraries.
        "featureGates: {GracefulNodeShutdown: false}",  # 1.34.3 enforces no dependencies.
        "featureGates: {GangScheduling: true, GenericWorkload: true}, version: '1.35'",
        "featureGates: {GangScheduling: true, AllAlpha: true}, version: '1.35'",
        "scheduler: {extraArgs: {feature-gates: 'kube:ImageVolume=true, kube:AllBeta = 1,'}}",
        "apiServer: {extraArgs: {emulated-version: '1.32', feature-gates: SidecarContainers=0}}",
        "etcd: {extraArgs: {experimental-memory-mlock: true, feature-gates: AllAlpha=false}}",
    ],
)
def test_what_the_program_takes_passes_in_silence(stack):
    assert warnings(stack) == []


@pytest.mark.parametrize(
    ("stack", "said"),
    [
        ("version: 1.34.99, featureGates: {NewGate: true}", "unless a patch newer than kubeloft"),
        ("etcd: {version: 3.6.99, extraArgs: {brand-new: 1}}", "unless a patch newer than"),
        ("kubelet: {config: {tlsCurvePreferences: [23]}}", "), and ignores it"),
        ("scheduler: {extraArgs: {kube-api-qps: [1, 2]}}", "keeps only the last value"),
    ],
)
def test_what_may_work_is_only_warned_of(stack, said):
    (warning,) = warnings(stack)

    assert said in warning


def test_a_problem_names_the_place_where_it_was_written():
    apps = {
        "count": 2,
        "kubelet": {"config": {"maxPods": "few", "systemReserved": {"cpu": "1"}}},
        "nodes": {"2": {"kubelet": {"extraArgs": {"max-podz": 1}}}},
    }
    empty = {"count": 0, "kubelet": {"config": {"nope": 1}}}
    shared = {"config": {"maxPods": 50, "systemReserved": {"memory": 1}}}

    found = problems({"kubelet": shared, "pools": POOLS | {"apps": apps, "spare": empty}})

    assert sorted(each.partition(": ")[0] for each in found) == [
        "kubelet.config.systemReserved.memory",
        "pools.apps.kubelet.config.maxPods",
        "pools.apps.nodes.2.kubelet.extraArgs.max-podz",
        "pools.spare.kubelet.config.nope",
    ]


@pytest.mark.parametrize("secret", ["AlwaysPullImages,hush", 'hush"\\', "hush" * 100])
def test_no_piece_of_a_secret_shows(tmp_path, secret):
    path = tmp_path / "Pulumi.demo.yaml"
    path.write_text(
        "config: {kubeloft:apiServer: {extraArgs: {enable-admission-plugins: {secure: x}}}}"
    )
    given = {"apiServer": {"extraArgs": {"enable-admission-plugins": secret}}}
    data = {"version": "1.34", "platform": "local", "pools": POOLS} | given

    with pytest.raises(KubeloftError, match="no such admission plugin") as caught:
        from_config("demo", data, ["apiServer"], StackFile(path, "kubeloft"))

    assert "hush" not in str(caught.value)


@pytest.mark.parametrize(
    "value", [None, True, -1, 1.5, 1e300, "", "x", [], [None], {}, {"a": [{}]}]
)
def test_no_value_of_any_field_ends_in_a_traceback(value):
    def nested(path):
        return {path[0]: nested(path[1:])} if path else value

    for section, table in (("kubelet", "kubelet-config"), ("kubeProxy", "kube-proxy-config")):
        paths = [row.split(".") for row in Table(table, plan("").version).rows]
        for depth in set(map(len, paths)):
            config = reduce(merged, (nested(each) for each in paths if len(each) == depth))
            for line in problems({section: {"config": config}}):
                assert line.startswith(f"{section}.config.")


@pytest.mark.parametrize("value", ["", "x", "0", "-1", "true", ",", "a=,b", "[:", ["", "/a, b:c"]])
def test_no_value_of_any_flag_ends_in_a_traceback(value):
    for program, section in SECTIONS.items():
        version = Version(3, 6, 5) if program == "etcd" else plan("").version
        flags = dict.fromkeys(Table(program, version).rows, value)
        found = problems({section: {"extraArgs": flags}})

        assert found
        assert all(line.startswith(f"{section}.extraArgs.") for line in found)
