"""A user's setting adds to the default that it would otherwise replace."""

from dataclasses import replace

import pytest

from tests.settings.stacks import SECTIONS, kubelet_settings, plan, pod_flags
from tests.support import sites

API, MANAGER = "kube-apiserver", "kube-controller-manager"
ENABLE, DISABLE, GATES = "enable-admission-plugins", "disable-admission-plugins", "feature-gates"
DISKS = {
    "nodefs.available": "10%",
    "nodefs.inodesFree": "5%",
    "imagefs.available": "15%",
    "imagefs.inodesFree": "5%",
}


def _merged(pod, given, name):
    return pod_flags({SECTIONS[pod]: {"extraArgs": given}}, pod).get(name)


@pytest.mark.parametrize(
    ("given", "enabled"),
    [
        ({ENABLE: "DenyServiceExternalIPs"}, ["NodeRestriction,DenyServiceExternalIPs"]),
        ({ENABLE: ["PodSecurity", "Priority"]}, ["NodeRestriction,PodSecurity,Priority"]),
        ({ENABLE: "Priority,NodeRestriction"}, ["Priority,NodeRestriction"]),
        ({DISABLE: "NodeRestriction"}, [""]),
        ({DISABLE: "NodeRestriction", ENABLE: "Priority"}, ["Priority"]),
        ({DISABLE: "Priority"}, None),
    ],
)
def test_admission_plugins_add_to_node_restriction_or_take_it_away(given, enabled):
    assert _merged(API, given, ENABLE) == enabled


def test_the_key_that_signs_tokens_stays_among_those_that_verify_them():
    name, own = "service-account-key-file", "/etc/kubernetes/pki/own.key"

    assert _merged(API, {name: own}, name) == ["/etc/kubernetes/pki/sa.pub", own]
    assert _merged(API, {name: own, "service-account-signing-key-file": own}, name) == [own]


def test_issuers_keep_their_order():
    name, issuers = "service-account-issuer", ["https://z.example", "https://a.example"]

    assert _merged(API, {name: issuers}, name) == issuers


@pytest.mark.parametrize(
    ("given", "running"),
    [
        ("*,-ttl", "*,-ttl,bootstrapsigner,tokencleaner"),
        ("-token-cleaner-controller", "-token-cleaner-controller,*,bootstrapsigner"),
        ("deployment", "deployment"),
    ],
)
def test_controllers_keep_kubeadms(given, running):
    assert _merged(MANAGER, {"controllers": given}, "controllers") == [running]


def test_a_mask_size_for_no_family_replaces_kubelofts():
    assert _merged(MANAGER, {}, "node-cidr-mask-size-ipv4") == ["24"]
    assert _merged(MANAGER, {"node-cidr-mask-size": 24}, "node-cidr-mask-size-ipv4") is None


@pytest.mark.parametrize(
    ("given", "gates"),
    [
        ({GATES: "CompactHashCheck=true"}, "InitialCorruptCheck=true,CompactHashCheck=true"),
        ({GATES: "InitialCorruptCheck=false"}, "InitialCorruptCheck=false"),
        ({GATES: "AllBeta=true", "experimental-initial-corrupt-check": True}, "AllBeta=true"),
    ],
)
def test_etcds_gates_keep_the_corruption_check(given, gates):
    assert _merged("etcd", given, GATES) == [gates]


def test_kubeadm_1_33_asks_for_the_corruption_check_by_a_flag_that_excludes_the_gate():
    stack = "version: '1.33', etcd: {extraArgs: {feature-gates: CompactHashCheck=true}}"

    assert pod_flags(stack, "etcd")["feature-gates"] == ["CompactHashCheck=true"]


@pytest.mark.parametrize("pod", [API, MANAGER, "kube-scheduler"])
@pytest.mark.parametrize("prefix", ["", "kube:"])
def test_a_components_gates_add_to_the_clusters(pod, prefix):
    stack = {
        "featureGates": {"ImageVolume": True, "ComponentFlagz": True},
        SECTIONS[pod]: {"extraArgs": {"feature-gates": f"{prefix}ComponentFlagz=false"}},
    }

    assert pod_flags(stack, pod)["feature-gates"] == [
        f"{prefix}ImageVolume=true,{prefix}ComponentFlagz=false"
    ]


def test_the_runtime_config_flag_adds_to_the_key():
    groups = "runtimeConfig: {a/v1: true, b/v1: true}"
    stack = f"apiServer: {{{groups}, extraArgs: {{runtime-config: b/v1=false}}}}"

    assert pod_flags(stack, API)["runtime-config"] == ["a/v1=true,b/v1=false"]


def _kubelet(settings, own_kernel=True):
    context = sites.site(plan({"kubelet": settings}), "apps-1")
    return kubelet_settings(replace(context, own_kernel=own_kernel))


def test_one_eviction_threshold_keeps_those_of_the_disks():
    config, _ = _kubelet({"config": {"evictionHard": {"memory.available": "500Mi"}}})

    assert config["evictionHard"] == DISKS | {"memory.available": "500Mi"}


def test_the_eviction_flag_keeps_the_other_thresholds_too():
    config = {"evictionHard": {"nodefs.available": "0%"}}
    _, arguments = _kubelet(
        {"config": config, "extraArgs": {"eviction-hard": "memory.available<1Gi"}}
    )

    (flag,) = (each for each in arguments if each.startswith("--eviction-hard="))
    found = dict(each.split("<") for each in flag.partition("=")[2].split(","))
    assert found == DISKS | {"memory.available": "1Gi", "nodefs.available": "0%"}


def test_the_default_thresholds_can_be_declined():
    own = {"memory.available": "500Mi"}
    config, _ = _kubelet({"config": {"evictionHard": own, "mergeDefaultEvictionSettings": False}})

    assert config["evictionHard"] == own


def test_a_shared_kernel_still_evicts_nothing_over_its_hosts_disk():
    config, _ = _kubelet({"config": {"evictionHard": {"memory.available": "500Mi"}}}, False)

    assert set(config["evictionHard"].values()) == {"0%", "500Mi"}
