import pytest

from tests.support.parts import refusal


@pytest.mark.parametrize(
    "cni", ["contiv", {"kind": "Contiv", "netmode": "vlan", "fwdMode": "bridge"}]
)
def test_it_is_refused_with_a_successor_for_each_mode(cni):
    (message,) = refusal(cni=cni).splitlines()

    assert message.startswith("cni: contiv cannot work")
    for mode in ("VLAN", "VXLAN", "BGP", "ACI", "policy", "several networks"):
        assert f"for {mode}, " in message
