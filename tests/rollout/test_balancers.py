"""A leaving node and the balancers of LoadBalancer Services."""

from types import SimpleNamespace

import pytest

from kubeloft.errors import KubeloftError
from kubeloft.lifecycle.remove import balancers, leave
from tests.rollout.fakes import ROLLOUT, Api

EXCLUDED = "node.kubernetes.io/exclude-from-external-load-balancers"
STORED = {"cluster": {}, "name": "old", "role": "worker", "etcd": False, "instance": "i"}
STORED |= {"token": "t", "reset": False, "rollout": ROLLOUT | {"drainSeconds": 1}}
CLOUD = STORED | {"cloudController": True}


def excluded(api):
    return EXCLUDED in api.get("Node", "old")["metadata"]["labels"]


def ready_for(api, name, minutes):
    condition = {"type": "Ready", "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"}
    api.patch("Node", name, {"status": {"conditions": [condition]}})
    api.delete("Lease", name)
    api.add("Lease", name, spec={"renewTime": f"2026-01-01T00:{minutes:02}:00.000000Z"})


@pytest.fixture
def api(monkeypatch):
    """`pauses` lists each pause's seconds, whether `old` was excluded, and the pods it had."""
    api = Api()
    api.pauses = []
    for name, minutes in {"old": 50, "peer": 50, "new": 1}.items():
        api.node(name)
        ready_for(api, name, minutes)
    api.pod("web", "old")
    api.add("Service", "web", "shop", {"type": "LoadBalancer"})

    def sleep(seconds):
        api.pauses.append((seconds, excluded(api), api.names("Pod")))

    monkeypatch.setattr(balancers, "time", SimpleNamespace(sleep=sleep))
    monkeypatch.setattr(leave.Kube, "minted", lambda _: api)
    monkeypatch.setattr(leave, "_ask", lambda *_: None)
    monkeypatch.setattr(leave.tokens, "revoke", lambda *_: None)
    return api


def test_the_successor_settles_then_the_node_leaves_the_balancers_then_it_drains(api):
    leave.leave(CLOUD)

    assert api.pauses == [(60, False, ["web"]), (30, True, ["web"])]
    assert (api.names("Pod"), api.names("Node")) == ([], ["new", "peer"])


def test_a_settled_successor_is_not_waited_for(api):
    ready_for(api, "new", 2)

    leave.leave(CLOUD)

    assert api.pauses == [(30, True, ["web"])]


def test_nothing_pauses_without_a_cloud_controller(api):
    leave.leave(STORED)

    assert (api.pauses, api.names("Node")) == ([], ["new", "peer"])


@pytest.mark.parametrize(
    "changes",
    [
        [("Service", "web", {"spec": {"type": "NodePort"}})],
        [("Node", "old", {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}})],
        [("Node", "old", {"metadata": {"labels": {EXCLUDED: ""}}})],
        [("Node", name, {"metadata": {"labels": {EXCLUDED: ""}}}) for name in ("new", "peer")],
    ],
    ids=["no balancer", "dead", "no target", "last target"],
)
def test_nothing_pauses_where_no_traffic_can_move(api, changes):
    for change in changes:
        api.patch(*change)

    leave.leave(CLOUD)

    assert (api.pauses, api.names("Node")) == ([], ["new", "peer"])


@pytest.mark.parametrize("users_label", [False, True])
def test_a_failed_drain_removes_only_kubelofts_own_label(api, users_label):
    api.budget("keep-web", "web")
    if users_label:
        api.patch("Node", "old", {"metadata": {"labels": {EXCLUDED: "true"}}})

    with pytest.raises(KubeloftError, match="stays in service"):
        leave.leave(CLOUD | {"rollout": ROLLOUT})

    assert (excluded(api), api.cordoned("old")) == (users_label, False)


def test_a_leaving_node_names_the_claims_that_it_strands(api, capsys):
    for claim, node in {"db": "old", "cache": "peer"}.items():
        here = {"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}
        spec = {
            "claimRef": {"namespace": "shop", "name": claim},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}},
        }
        api.add("PersistentVolume", claim, spec=spec)
        api.patch("PersistentVolume", claim, {"status": {"phase": "Bound"}})

    leave.leave(STORED)

    said = "".join(capsys.readouterr())
    assert "shop/db is on old" in said
    assert "shop/cache" not in said
