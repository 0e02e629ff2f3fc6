import pytest

from kubeloft.errors import KubeloftError
from kubeloft.ops.drain import drain, uncordon
from tests.rollout.fakes import ROLLOUT, Api

PATIENT = ROLLOUT | {"drainSeconds": 10}
SERVER = {"node-role.kubernetes.io/control-plane": ""}


def blocked(**node):
    api = Api()
    api.node("a", **node)
    api.pod("cart", "a")
    api.budget("keep-cart", "cart")
    api.budget("keep-till", "till")
    return api


def test_only_the_nodes_own_movable_pods_go():
    api = Api()
    api.node("a")
    api.pod("web", "a")
    api.pod("doomed", "a", namespace="ending")
    api.pod("agent", "a", owner="DaemonSet")
    api.pod("static", "a", owner="Node")
    api.pod("elsewhere", "b")

    drain(api, "a", PATIENT)

    assert (api.names("Pod"), api.cordoned("a")) == (["agent", "elsewhere", "static"], True)
    uncordon(api, "a")
    assert not api.cordoned("a")


@pytest.mark.parametrize("users_cordon", [False, True])
def test_a_blocked_drain_names_the_pod_and_the_budget_and_undoes_only_its_own_cordon(users_cordon):
    api = blocked(unschedulable=users_cordon)

    with pytest.raises(KubeloftError, match=r"shop/cart is held by .* budget shop/keep-cart\. "):
        drain(api, "a", ROLLOUT)

    assert (api.names("Pod"), api.cordoned("a")) == (["cart"], users_cordon)


def test_forcing_deletes_what_a_budget_holds():
    api = blocked()

    drain(api, "a", ROLLOUT | {"forceDrain": True})

    assert api.names("Pod") == []


def test_a_dead_node_is_not_waited_for():
    api = blocked(ready="Unknown")

    drain(api, "a", ROLLOUT)

    assert api.cordoned("a")


@pytest.mark.parametrize(("servers", "left"), [("a", ["dns"]), ("ab", [])])
def test_pinned_dns_stays_only_on_a_sole_control_plane_node(servers, left):
    api = Api()
    for name in servers:
        api.node(name, labels=SERVER)
    api.pod("dns", "a", labels={"k8s-app": "kube-dns"}, nodeSelector=SERVER)

    drain(api, "a", PATIENT)

    assert api.names("Pod") == left
