"""docs/first-workload.md, followed as it stands."""

import http.client
import secrets
import sys
import time

import pytest

from tests.support import operator, pages
from tests.support.clusters import eventually

pytestmark = [pytest.mark.cluster, pytest.mark.slow]


def page(address):
    web = http.client.HTTPConnection(address, 80, timeout=0.5)
    try:
        web.request("GET", "/")
        return web.getresponse().read().decode()
    except (OSError, http.client.HTTPException):
        return ""
    finally:
        web.close()


def test_the_workload_keeps_its_data_and_answers_when_its_node_dies(own_stacks):
    prefix = f"10.216.{secrets.randbelow(256)}."
    first, *files, last = pages.blocks("first-workload.md")
    stack, address = own_stacks(**pages.keys(first.replace("10.213.7.", prefix))), f"{prefix}200"
    stack.up()
    for text in files:
        file = stack.folder / text.splitlines()[0].removeprefix("# ")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    stack.config |= pages.keys(last)

    _, _, report = operator.explain(stack)
    stack.up()

    assert {(each["op"], each["type"]) for each in report["objects"]} >= {
        ("create", "Release"),
        ("create", "Service"),
    }
    claims = stack.kube.list("PersistentVolumeClaim", "shop")
    assert [each["status"]["phase"] for each in claims] == ["Bound"] * 2
    pod = eventually("an answer", lambda: page(address)).partition(",")[0]
    kept = stack.kubectl("-nshop", "exec", pod, "--", "cat", "/data/index.html")
    stack.kubectl("-nshop", "delete", "pod", pod)
    eventually("its successor", lambda: stack.kube.get("Pod", pod, "shop"))
    stack.kubectl("-nshop", "wait", "--for=condition=Ready", f"pod/{pod}")
    assert stack.kubectl("-nshop", "exec", pod, "--", "cat", "/data/index.html") == kept
    assert stack.up().steps == []
    operator.require_well(stack)

    before = eventually("an answer", lambda: page(address))
    holder = stack.kube.get("Pod", before.partition(",")[0], "shop")["spec"]["nodeName"]
    start = time.monotonic()
    stack.lab("kill", next(key for key, each in stack.nodes.items() if each["name"] == holder))
    eventually("the other server", lambda: page(address) not in ("", before), 40)
    print(f"it answered again after {time.monotonic() - start:.1f} s", file=sys.stderr)
    assert not stack.destroy().status
