import pytest

from tests.platforms.gcp import harness
from tests.platforms.gcp.vpc import passes
from tests.support import reachability


@pytest.mark.parametrize("config", reachability.cases(harness.CONFIG))
def test_every_planned_flow_passes_and_nothing_else(config):
    graph = harness.record_config(config)

    assert reachability.failures(graph, passes) == []


@pytest.mark.parametrize(
    "settings",
    [{}, {"api": "internal", "bastion": False}, harness.EXISTING],
    ids=["public", "private", "existing network"],
)
def test_no_rule_can_be_deleted(settings):
    config = reachability.full(harness.CONFIG | settings)
    config["network"]["nodes"] = "10.0.0.0/20"
    graph = harness.record_config(config)
    parts = [
        each
        for kind in ("Firewall", "RouterNat", "NetworkEndpoint")
        for each in graph.of_type(kind)
    ]

    assert reachability.idle_rules(graph, passes, parts) == []


def test_a_rule_holds_ipv4_ranges_only():
    graph = harness.record(network={"adminAccess": ["203.0.113.0/24", "2001:db8::/48"]})

    rule = graph.named("demo-ssh-to-bastion")
    assert rule.inputs["sourceRanges"] == ["203.0.113.0/24"]
