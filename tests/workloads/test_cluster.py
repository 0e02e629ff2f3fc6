"""What only a real cluster shows: kubeadm's own objects, running pods and finalizers."""

import json
from contextlib import chdir

import pytest

from kubeloft.features.workloads.kinds import Identity
from tests.support.clusters import eventually, pools
from tests.workloads.project import chart, deployment, thing, write

pytestmark = [pytest.mark.cluster, pytest.mark.slow]
IMAGE = "docker.io/library/busybox:1.37.0"
KINDS = "namespaces,serviceaccounts,configmaps,services,deployments,daemonsets,roles,rolebindings"


def server(name, text):
    script = f"echo {text} $WORD; trap exit TERM; sleep 9999 & wait"
    word = {"name": "WORD", "valueFrom": {"secretKeyRef": {"name": "word", "key": "word"}}}
    container = {"name": "main", "image": IMAGE, "command": ["sh", "-c", script], "env": [word]}
    return deployment(name, IMAGE, containers=[container])


def test_a_chart_and_manifests_run_change_and_leave(own_stacks):
    charts = {"shop": {"chart": "./charts/shop", "namespace": "shop", "wait": True}}
    stack = own_stacks(pools=pools(1, 1), manifests=["manifests"], charts=charts)
    objects = [
        thing("Namespace", "shop"),
        thing("Secret", "shop/word", stringData={"word": "world"}),
        thing("ServiceAccount", "shop/default", imagePullSecrets=[{"name": "word"}]),
        deployment("shop/absent", "registry.invalid/absent:1"),
    ]
    write(stack.folder, chart("shop", {"x.yaml": server("web", "hello")}))
    write(stack.folder, {"manifests/x.yaml": objects})

    def logs():
        return stack.kubectl("logs", "-nshop", "deployment/web")

    with chdir(stack.folder):
        stack.up()
        assert logs() == "hello world"
        assert stack.up().steps == []

        write(stack.folder, chart("shop", {"x.yaml": server("web", "goodbye")}))
        assert stack.up().steps == [("update", "cluster-chart-shop")]
        eventually("the new pod", lambda: logs() == "goodbye world")

        del stack.config["manifests"], stack.config["charts"]
        stack.up()
    eventually("the namespace's end", lambda: "shop" not in stack.kubectl("get", "namespaces"))

    # All that is left is kubeloft's or kubeadm's, so no manifest may be able to delete it.
    listed = stack.kubectl("get", "-A", "-ojson", f"{KINDS},clusterroles,clusterrolebindings")
    left = [each for each in json.loads(listed)["items"] if not Identity.of(each).exists_already]
    write(stack.folder, {"left.json": "".join(map(json.dumps, left))})
    stack.config["manifests"] = ["left.json"]
    text = stack.preview(check=False).text
    assert [str(own) for own in map(Identity.of, left) if f"{own}: kubeloft " not in text] == []
