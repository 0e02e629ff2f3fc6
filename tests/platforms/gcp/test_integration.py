import configparser
import json
from functools import cache

import pytest
from lightkube import codecs

from tests.platforms.gcp import harness
from tests.support.recording import leaves


@cache
def integrated():
    return harness.record({"integration": True})


def of_kind(kind, graph=None):
    objects = (graph or integrated()).infrastructure.objects
    return {each["metadata"]["name"]: each for each in objects if each["kind"] == kind}


def sweep_request():
    return json.loads(integrated().named("demo-sweep").inputs["stdin"])


def test_nothing_is_installed_unless_asked_for():
    graph = harness.record()

    assert not graph.infrastructure.objects
    assert not graph.of_type("Account")
    assert {each.provider_id for each in graph.infrastructure.machines.values()} == {None}


def test_nodes_are_named_as_the_controller_expects_and_only_servers_have_rights():
    graph = integrated()

    for node in graph.plan.nodes:
        machine, vm = graph.infrastructure.machines[node.id], graph.instance_of(node.id).inputs
        assert machine.name == vm["name"]
        assert machine.provider_id == f"gce://my-project-123/{vm['zone']}/{vm['name']}"
        assert ("serviceAccount" in vm) == (node.role == "control-plane")
    assert all(graph.waits_for(graph.infrastructure.after, g) for g in graph.of_type("IAMMember"))


def test_destroy_sweeps_after_the_nodes_and_before_the_network():
    graph = integrated()
    sweep = graph.named("demo-sweep")

    assert (sweep.inputs["create"], sweep.inputs["update"]) == ("", "")
    assert sweep.inputs["delete"].endswith(" sweep-gcp")
    assert all(graph.waits_for(graph.instance_of(node.id), sweep) for node in graph.plan.nodes)
    assert {*graph.of_type("Network"), *graph.of_type("Subnetwork")} <= graph.before(sweep)
    assert graph.plan.spec.platform.fixed()["integration"] == "true"


def test_the_sweep_looks_for_the_marks_that_the_controllers_are_told_to_leave():
    graph, request, maps = integrated(), sweep_request(), of_kind("ConfigMap")
    settings = configparser.ConfigParser()
    settings.read_string(maps["gcp-cloud-controller-manager"]["data"]["cloud.conf"])

    assert settings["global"]["node-tags"] == request["tag"]
    assert request["tag"] in graph.instance_of("apps-1").inputs["tags"]
    assert not [r for r in graph.of_type("Firewall") if request["tag"] in r.inputs["targetTags"]]
    assert request["network"].endswith(f"/{settings['global']['network-name']}")
    assert set(maps["ingress-uid"]["data"].values()) == {request["uid"]}


def test_only_classes_that_delete_their_disks_mark_them_for_the_sweep():
    ((key, value),) = sweep_request()["labels"].items()
    classes = of_kind("StorageClass").values()

    marks = {(each["reclaimPolicy"], each["parameters"].get("labels")) for each in classes}
    assert marks == {("Delete", f"{key}={value}"), ("Retain", None)}
    assert key not in integrated().named("demo-registry", "Disk").inputs["labels"]
    assert key not in json.dumps(of_kind("DaemonSet"))


@pytest.mark.parametrize(
    ("size", "wanted"), [("e2-standard-4", "pd-balanced"), ("n4-standard-4", "hyperdisk-balanced")]
)
def test_the_default_class_suits_the_workers(size, wanted):
    classes = of_kind("StorageClass", harness.record({"integration": True, "size": size}))

    marked = [
        n for n, each in classes.items() if "true" in each["metadata"]["annotations"].values()
    ]
    assert marked == [wanted]


def test_every_field_is_one_that_the_api_knows():
    for each in integrated().infrastructure.objects:
        # The client's models come from the API's schema, and drop what is not in it.
        assert dict(leaves(codecs.from_dict(dict(each)).to_dict())) == dict(leaves(each))


def test_pods_have_their_accounts_volumes_and_listed_images():
    images = set()
    for each in of_kind("DaemonSet").values():
        pod = each["spec"]["template"]["spec"]
        mounted = {m["name"] for container in pod["containers"] for m in container["volumeMounts"]}
        assert mounted == {volume["name"] for volume in pod["volumes"]}
        assert pod["serviceAccountName"] in of_kind("ServiceAccount")
        images |= {container["image"] for container in pod["containers"]}

    graph = integrated()
    assert images == set(graph.plan.spec.platform.needs(graph.plan.facts).other_images)
