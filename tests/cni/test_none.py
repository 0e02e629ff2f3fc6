import pytest

from tests.support.parts import objects, opened, plan, refusal


def test_what_is_declared_reaches_firewall_nodes_and_bundle():
    ports = [
        {"protocol": "UDP", "port": 6081},
        {"protocol": "tcp", "port": 10349, "lastPort": 10351},
    ]
    image = "registry.example:5000/net/agent:v2"
    made = plan(
        cni={
            "kind": "none",
            "ports": [*ports, {"protocol": "gre"}],
            "kernelModules": "geneve",
            "images": image,
            "replaceKubeProxy": True,
        }
    )

    assert opened(made, "cni.ports") == {("udp", 6081, 6081), ("tcp", 10349, 10351), ("gre",)}
    assert "geneve" in made.needs.kernel_modules
    assert image in made.artifacts.images
    assert made.needs.replaces_kube_proxy
    assert (objects(made), made.warnings()) == ([], [])


def test_declaring_nothing_earns_a_warning():
    assert "`cni.ports`" in plan(cni="none").warnings()[0]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"ports": {"protocol": "udp"}}, "udp needs a `port`"),
        ({"ports": {"protocol": "esp", "port": 1}}, "esp has no ports"),
        ({"ports": {"protocol": "tcp", "port": 9, "lastPort": 8}}, "below port 9"),
        ({"kernelModules": "a; b"}, "expected a kernel module"),
        ({"images": "agent"}, "with its registry and tag"),
    ],
)
def test_refusals(options, words):
    assert words in refusal(cni={"kind": "none", **options})
