import pytest

from kubeloft.needs import Release
from tests.support.parts import containers, objects, plan, refusal

NEW = {"version": "v9.8.7"}


@pytest.mark.parametrize(
    ("keys", "images"),
    [
        ({"addons": {"metricsServer": NEW}}, ["metrics-server:v9.8.7"]),
        ({"addons": {"localStorage": NEW}}, ["local-path-provisioner:v9.8.7"]),
        ({"cni": {"kind": "flannel", **NEW}}, ["flannel:v9.8.7"]),
        (
            {"cni": {"kind": "flannel", "pluginVersion": "9.8.7-f1"}},
            ["flannel-cni-plugin:v9.8.7-f1"],
        ),
        ({"cni": {"kind": "flannel", **NEW}, "policy": "calico"}, ["flannel:v9.8.7"]),
        ({"cni": {"kind": "canal", "flannelVersion": "9.8.7"}}, ["flannel:v9.8.7"]),
        ({"cni": {"kind": "kube-router", **NEW}}, ["kube-router:v9.8.7"]),
        ({"policy": {"kind": "kube-router", **NEW}}, ["kube-router:v9.8.7"]),
        ({"cni": {"kind": "weave", **NEW}}, ["weave-kube:9.8.7", "weave-npc:9.8.7"]),
        ({"registry": NEW}, ["registry:9.8.7"]),
        ({"registry": {"haproxyVersion": "9.8.7-alpine"}}, ["haproxy:9.8.7-alpine"]),
    ],
)
def test_a_version_reaches_the_pods_and_the_bundle(keys, images):
    made = plan(**keys)
    found = [each for part in made.parts for each in objects(made, part)]
    found += [made.spec.registry.server(made.facts, "a")] if made.spec.registry else []
    used = {each["image"] for each in containers(found)}

    assert sorted(each.rpartition("/")[2] for each in used if "9.8.7" in each) == images
    assert used <= set(made.artifacts.images)


def test_headlamps_is_that_of_its_chart_and_its_image():
    made = plan(addons={"headlamp": NEW})
    (release,) = objects(made, made.spec.addons.headlamp)

    assert isinstance(release, Release)
    assert (release.chart.version, made.artifacts.charts) == ("9.8.7", (release.chart,))
    assert "ghcr.io/headlamp-k8s/headlamp:v9.8.7" in made.artifacts.images


@pytest.mark.parametrize("version", ["1.2", "latest", "1.2.3 --flag", "1.2.3-a@sha256:ab"])
def test_a_version_is_three_numbers(version):
    assert "expected a version" in refusal(addons={"metricsServer": {"version": version}})
    assert "expected a version" in refusal(registry={"haproxyVersion": version})
