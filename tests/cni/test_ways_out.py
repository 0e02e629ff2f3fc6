import re

import pytest

from tests.support.parts import plan, refusal

AZURE = {
    "platform": {"kind": "azure", "region": "westeurope"},
    "network": {"adminAccess": "203.0.113.0/24"},
}


@pytest.mark.parametrize(
    "cni",
    [
        {"kind": "flannel", "backend": "host-gw"},
        {"kind": "canal", "backend": "host-gw"},
        {"kind": "calico", "mode": "bgp"},
        {"kind": "calico", "mode": "ipip"},
        {"kind": "cilium", "mode": "native"},
        {"kind": "kube-router"},
        {"kind": "kube-router", "overlay": "ipip"},
        {"kind": "bridge"},
    ],
    ids=str,
)
def test_a_mode_that_the_platform_drops_is_refused_with_one_that_it_carries(cni):
    message = refusal(cni=cni, **AZURE)
    key, value = re.search(r"which azure drops; use `cni\.?(\w*): ([-\w]+)`", message).groups()

    assert not plan(cni=cni | {key or "kind": value}, **AZURE).needs.routed_pods
