import pytest

from tests.support import parts
from tests.support.parts import DUAL, IPV4, containers, environment, objects, opened, plan, refusal


def router(made):
    return next(environment(c) for c in containers(objects(made)) if c["name"] == "router")


def test_it_is_encrypted_unless_told_otherwise():
    made, plain = plan(cni="weave"), plan(cni={"kind": "weave", "encryption": False})
    (secret,) = parts.of_kind(objects(made), "Secret")

    source = router(made)["WEAVE_PASSWORD"]["secretKeyRef"]
    assert source["name"] == secret["metadata"]["name"]
    assert len(secret["stringData"][source["key"]]) == 64
    assert "WEAVE_PASSWORD" not in router(plain)
    assert opened(plain, "Weave") == {("tcp", 6783, 6783), ("udp", 6783, 6784)}
    assert opened(made, "Weave") - opened(plain, "Weave") == {("esp",)}


@pytest.mark.parametrize(("link", "mtu"), [(1500, "1412"), (1460, "1372"), (9001, "8912")])
def test_range_and_mtu_come_from_the_stack(link, mtu):
    network = IPV4 | {"pods": "172.20.0.0/16"}
    found = router(plan(cni="weave", platform={"kind": "custom", "mtu": link}, network=network))

    assert (found["IPALLOC_RANGE"], found["WEAVE_MTU"]) == ("172.20.0.0/16", mtu)


def test_it_lists_its_images_and_warns_of_its_state():
    made = plan(cni="weave")

    assert {each["image"] for each in containers(objects(made))} == set(made.needs.images)
    assert "its maker has closed" in made.warnings()[0]


def test_refusals():
    assert "weave carries IPv4 only" in refusal(cni="weave", network=DUAL)
