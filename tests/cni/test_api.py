"""The networks that no lab can run, and the Helm route, against a real API server with no nodes."""

import json

import pytest

from kubeloft.needs import Release
from tests.support import charts, parts
from tests.support.apiserver import ApiServer
from tests.support.clusters import Stack

pytestmark = [pytest.mark.engine, pytest.mark.slow]

ROUTER = {"address": "10.0.0.1", "asn": 65000, "password": "secret"}
OPENSDN = {"kind": "opensdn", "controller": "10.0.0.10", "publicSubnet": "198.51.100.0/24"}
CHOICES = {
    "flannel-host-gw": {"kind": "flannel", "backend": "host-gw"},
    "flannel-wireguard": {"kind": "flannel", "backend": "wireguard"},
    "kube-router-ipip": {"kind": "kube-router", "overlay": "ipip", "peers": [ROUTER]},
    "kube-router-fou": {"kind": "kube-router", "overlay": "fou"},
    "bridge-vlan": {"kind": "bridge", "mode": "vlan", "vlan": 7},
    "bridge-macvlan": {"kind": "bridge", "mode": "macvlan"},
    "canal": "canal",
    "cilium-ipsec": {"kind": "cilium", "encryption": "ipsec"},
    "weave": "weave",
    "weave-plain": {"kind": "weave", "encryption": False},
    "opensdn": OPENSDN,
}


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("api")) as server:
        server.start()
        yield server


@pytest.mark.parametrize("cni", CHOICES.values(), ids=CHOICES)
def test_the_api_accepts_the_objects_of(api, cni):
    objects = [o for o in parts.objects(parts.plan(cni=cni)) if not isinstance(o, Release)]

    done = api.dry_run(objects)

    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("(server dry run)") == len(objects) > 0


def test_the_dry_run_refuses_a_misspelt_field(api):
    (agent,) = parts.of_kind(parts.objects(parts.plan(cni="weave")), "DaemonSet")
    agent["spec"]["template"]["spec"]["hostNetwrok"] = True

    assert "hostNetwrok" in api.dry_run([agent]).stderr


def test_a_release_is_installed_and_then_upgraded_from_a_mirror(tmp_path_factory):
    folder = tmp_path_factory.mktemp
    with (
        charts.repository(folder("charts"), "1.0.0", "1.1.0") as url,
        ApiServer(folder("api")) as api,
    ):
        values = {"extras": False, "mtu": 1450}
        release = {"repository": url, "version": "1.0.0", "values": values}
        stack = Stack(folder("stack"), charts.PROGRAM, **{"tests:release": release})
        stack.environment |= {
            "KUBECONFIG": str(api.kubeconfig),
            "HELM_CACHE_HOME": str(folder("helm")),
        }

        def installed():
            data = json.loads(stack.kubectl("get", "-ntiny", "configmap/tiny", "-ojson"))["data"]
            return data["version"], json.loads(data["values"])

        assert ("create", "cluster-tiny") in stack.preview().steps  # There is no API yet.
        api.start()
        stack.pulumi("up")
        assert installed() == ("1.0.0", values)
        assert stack.kubectl("get", "notes", "-oname") == "note.tests.kubeloft.io/first"

        release |= {"repository": f"{url}/gone", "mirror": url, "version": "1.1.0", "values": {}}
        assert stack.pulumi("up").steps == [("update", "cluster-tiny")]
        assert installed() == ("1.1.0", {"extras": True})
        assert stack.preview().steps == []
