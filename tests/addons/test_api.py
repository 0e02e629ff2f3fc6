"""The add-ons' objects against a real API server with no nodes."""

import json

import pytest
import yaml

from tests.support import parts
from tests.support.apiserver import ApiServer
from tests.support.clusters import eventually

pytestmark = [pytest.mark.engine, pytest.mark.slow]

ADDONS = {
    "metricsServer": True,
    "localStorage": True,
    "loadBalancer": {"addresses": "10.0.0.200/30", "interfaces": "eth1"},
}
PLAN = parts.plan(addons=ADDONS)
OBJECTS = [each for part in PLAN.spec.addons.chosen for each in parts.objects(PLAN, part)]
FIRST = ("Namespace", "CustomResourceDefinition")


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("api")) as server:
        server.start()
        first = yaml.safe_dump_all(each for each in OBJECTS if each["kind"] in FIRST)
        done = server.kubectl("create", "--validate=strict", "-f-", stdin=first)
        assert (done.returncode, done.stderr) == (0, "")
        wait = ("wait", "--for=condition=Established", "crds", "--all")
        eventually("the CRDs", lambda: server.kubectl(*wait).returncode == 0)
        yield server


def test_the_api_accepts_the_objects(api):
    rest = [each for each in OBJECTS if each["kind"] not in FIRST]
    helper = json.loads(parts.of_kind(rest, "ConfigMap")[0]["data"]["helperPod.yaml"])
    api.kubectl("create", "serviceaccount", "default")

    done = api.dry_run([*rest, helper])

    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("(server dry run)") == len(rest) + 1


def test_only_the_speaker_needs_more_than_the_restricted_standard(api):
    api.kubectl("create", "namespace", "strict")
    api.kubectl("label", "namespace", "strict", "pod-security.kubernetes.io/warn=restricted")

    def is_warned(workload):
        moved = workload | {"metadata": workload["metadata"] | {"namespace": "strict"}}
        return "would violate PodSecurity" in api.dry_run([moved]).stderr

    workloads = [*parts.of_kind(OBJECTS, "Deployment"), *parts.of_kind(OBJECTS, "DaemonSet")]
    assert [each["metadata"]["name"] for each in workloads if is_warned(each)] == [
        "metallb-speaker"
    ]
