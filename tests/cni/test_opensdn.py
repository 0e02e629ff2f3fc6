import json
import os
import subprocess

import pytest

from tests.support import parts
from tests.support.parts import DUAL, containers, environment, objects, plan, refusal


def opensdn(**options):
    return {"kind": "opensdn", "controller": "10.0.0.10", **options}


def test_the_old_name_is_the_same_network():
    old = opensdn(kind="OpenContrail")

    assert plan(cni=old).spec.cni == plan(cni=opensdn()).spec.cni
    assert not parts.live_refusal(old, opensdn())
    assert "experimental" in plan(cni=old).warnings()[0]


@pytest.mark.parametrize("module", ["build", "prebuilt"])
def test_every_image_is_listed_under_its_tag(module):
    made = plan(cni=opensdn(tag="A", kubernetesTag="B", kernelModule=module))
    used = {each["image"] for each in containers(objects(made))}

    assert used == {*made.needs.images, *made.needs.other_images}
    assert {image.split("opensdn-")[1] for image in used if not image.endswith(":A")} == {
        "kubernetes-cni-init:B",
        "kubernetes-kube-manager:B",
    }


def test_its_installer_cannot_overwrite_the_nodes_plugins():
    found = containers(objects(plan(cni=opensdn())))
    (writer,) = [c for c in found if any(m["name"] == "cni-bin" for m in c["volumeMounts"])]

    assert writer["command"] == ["install", "/host/opt_cni_bin/contrail-k8s-cni", "/opt/cni/bin"]


def test_the_public_subnet_becomes_the_pool_that_kube_manager_uses(tmp_path):
    found = containers(objects(plan(cni=opensdn(publicSubnet="198.51.100.0/24"))))
    (maker,) = [each for each in found if each["name"] == "public-subnet"]
    # The API is down at first, then has the network already, then takes the pool.
    (tmp_path / "answers").write_text("000\n409\n200\n")
    stubs = {
        "curl": 'echo "$9" >>bodies; head -1 answers; sed -i 1d answers',
        "sleep": "",
    }
    for name, text in stubs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    env = environment(maker) | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}

    subprocess.run(maker["command"], env=env, cwd=tmp_path, check=True, timeout=30)

    _, network, pool = map(json.loads, (tmp_path / "bodies").read_text().splitlines())
    (subnet,) = network["virtual-network"]["network_ipam_refs"][0]["attr"]["ipam_subnets"]
    assert subnet["subnet"] == {"ip_prefix": "198.51.100.0", "ip_prefix_len": 24}
    wanted = json.loads(env["KUBERNETES_PUBLIC_FIP_POOL"])
    assert pool["floating-ip-pool"]["fq_name"] == list(wanted.values())


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"cni": "opensdn"}, "cni.controller"),
        ({"cni": opensdn(controller="10.9.0.1")}, "10.9.0.1 is outside network.nodes"),
        ({"cni": opensdn(publicSubnet="10.244.1.0/24")}, "overlaps 10.244.0.0/16"),
        ({"cni": opensdn(tag="a b")}, "cni.tag"),
        ({"cni": opensdn(), "network": DUAL}, "IPv4 only"),
        ({"cni": opensdn(), "platform": "local"}, "its own kernel module"),
        (
            {"cni": opensdn(), "pools": {"c": {"role": "control-plane", "count": 3}}},
            "controllerPool",
        ),
    ],
)
def test_refusals(keys, words):
    assert words in refusal(**keys)
