"""The newest minors. The first run compiles both, which takes about 18 minutes on two cores."""

import pytest

from kubeloft.cli.setup import prepare
from kubeloft.plan.reading import from_config
from tests.support.client import Client, require_whole, serve
from tests.support.clusters import pools

pytestmark = [pytest.mark.cluster, pytest.mark.slow]


def test_1_36_upgrades_to_1_37_and_etcd_with_it(own_stacks):
    stack = own_stacks(version="1.36", pools=pools(3, 2))
    prepare(from_config("test", stack.config | {"version": "1.37"}))  # While no cluster runs.
    stack.up()
    serve(stack)
    stack.config["version"] = "1.37"

    with Client(stack) as client:
        stack.up()
        stack.config["pools"]["apps"]["count"] = 3
        stack.up()

    client.require_available("upgrading from 1.36 to 1.37")
    require_whole(stack)
    kubelets = {each["status"]["nodeInfo"]["kubeletVersion"] for each in stack.kube.list("Node")}
    assert kubelets == {f"v{stack.plan.version}"}
    pods = stack.kube.list("Pod", "kube-system", labels={"tier": "control-plane"})
    tags = {pod["spec"]["containers"][0]["image"].rpartition(":")[2] for pod in pods}
    assert tags == {f"v{stack.plan.version}", "3.7.0-0"}
    stops = stack.on("control-2", "journalctl -u containerd -o cat | grep StopContainer")
    assert stops.count("with timeout 15 (s)") == 4  # Not killed as orphans by the new kubelet.
