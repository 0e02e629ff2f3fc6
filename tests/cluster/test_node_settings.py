"""`os`, and one pool's own kubelet and containerd, on a live cluster. The tests run in order."""

import json
import tarfile

import pytest
import yaml

from tests.support import hollow, operator, outside, services
from tests.support.clusters import eventually, pools
from tests.support.operator import running, workload

pytestmark = [pytest.mark.cluster, pytest.mark.slow]
DB, OTHERS = ("db-1", "db-2"), ("control-1", "apps-1")
ODD = "/srv/new folder/it's $HOME `id` \\n.conf"
TEXT = "caf\u00e9 $(reboot) 'a' \"b\" %h \\\nno final newline"
SECRET = "correct-horse\nbattery-staple"
RUNTIME = {"containerd": {"runtimes": {"second": {"runtime_type": "io.containerd.runc.v2"}}}}
SETTINGS = {
    "os": {
        "files": {ODD: TEXT, "/etc/issue": {"text": "db\n", "mode": "0640"}},
        "packages": ["first"],
        "sysctls": {"net.core.somaxconn": 1111, "net.ipv4.ip_local_port_range": "20000   29000"},
        # With no kubelet yet on a new node, this notes "inactive".
        "commands": ["systemctl is-active kubelet >>/root/ran || true"],
    },
    "kubelet": {"config": {"maxPods": 50}},
    "containerd": {"config": {"plugins": {"io.containerd.cri.v1.runtime": RUNTIME}}},
}


@pytest.fixture(scope="module")
def stack(stacks):
    made = stacks(program=outside.PROGRAM, pools=pools(1, 1) | {"db": {"count": 2}})
    with outside.Outside(made) as host:
        made.apt = services.Apt(host)
        made.apt.publish("first", 1)
        made.apt.publish("second", 1)
        made.config["os"] = {"files": {"/etc/apt/sources.list": made.apt.source}}
        hollow.edit(made, {f"pools.db.{key}": value for key, value in SETTINGS.items()})
        made.up()
        made.kubectl("-nkube-system", "rollout", "status", "deployment/coredns")
        # The create has moved one of them, and that may still be stopping.
        dns = {"labels": {"k8s-app": "kube-dns"}}
        eventually("two DNS pods", lambda: len(made.kube.list("Pod", "kube-system", **dns)) == 2)
        yield made


def seen(stack, node):
    """A sysctl, the test packages, /etc/issue's mode and text, and the node's room for pods."""
    script = "sysctl -n net.core.somaxconn; dpkg-query -Wf '${Package}${Version},' first second"
    lines = stack.on(node, f"{script} 2>/dev/null; echo; stat -c %a /etc/issue; cat /etc/issue")
    return [*lines.splitlines()[:4], stack.node(node)["status"]["capacity"]["pods"]]


def ran(stack, node):
    return stack.on(node, "cat /root/ran").split()


def visited(run):
    return {node for node in (*DB, *OTHERS) for _, name in run.steps if f"-{node}-" in name}


def test_one_pool_has_its_own_settings(stack):
    for node in DB:
        assert seen(stack, node) == ["1111", "first1,", "640", "db", "50"]
        assert stack.on(node, "cat /srv/*/*; echo; ls -b /srv/*").startswith(TEXT + "\n")
        assert stack.on(node, 'test -f "$(cat)" && echo found', ODD) == "found"
        assert ran(stack, node) == ["inactive"]
    for node in OTHERS:
        somaxconn, packages, mode, _, room = seen(stack, node)
        assert (somaxconn != "1111", packages, mode, room) == (True, "", "644", "110")
    assert stack.up().steps == []
    operator.require_well(stack)


def test_a_runtime_class_sends_its_pods_to_the_pool(stack):
    with running(stack, workload("boxed", runtimeClassName="second")):
        (pod,) = operator.pods(stack, "boxed")
        (node,) = (each for each in DB if stack.nodes[each]["name"] == pod["spec"]["nodeName"])
        sandboxes = json.loads(stack.on(node, "crictl pods --name boxed -o json"))["items"]

    assert [each["runtimeHandler"] for each in sandboxes] == ["second"]


def test_a_change_touches_no_other_pool(stack):
    before = [stack.pulse(node) for node in OTHERS]
    edits = {"os.packages": ["first", "second"], "kubelet.config.maxPods": 60}
    hollow.edit(stack, {f"pools.db.{key}": value for key, value in edits.items()})
    own = stack.config["pools"]["db"]["os"]
    own["sysctls"]["net.core.somaxconn"], own["files"]["/etc/issue"]["mode"] = 2222, "0604"

    _, _, report = operator.explain(stack)
    run = stack.up()

    assert {n["id"]: n["units"] for n in report["nodes"] if n["files"]} == {
        key: ["kubelet"] for key in DB
    }
    assert (visited(run), [stack.pulse(node) for node in OTHERS]) == (set(DB), before)
    for node in DB:
        wanted = ["2222", "first1,second1,", "604", "db", "60"]
        eventually("the new settings", lambda node=node, wanted=wanted: seen(stack, node) == wanted)
        assert ran(stack, node) == ["inactive"]


def test_a_failing_command_stops_at_its_node_and_a_revert_ends_clean(stack):
    before, pulses = seen(stack, "db-1"), [stack.pulse(node)[:3] for node in DB]
    with operator.edited(
        stack, {"pools.db.os.commands": ["touch /root/tried; echo no disk; exit 7"]}
    ):
        own = stack.config["pools"]["db"]["os"]
        own["sysctls"]["net.core.somaxconn"], own["files"]["/etc/issue"] = 3333, "bad"
        own["files"]["/etc/extra/file"] = "bad"
        run = stack.up(check=False)

    (tried,) = (node for node in DB if stack.on(node, "ls /root/tried 2>/dev/null || true"))
    cause = "command 1 of os.commands exited with status 7; its output ends: no disk"
    assert f"{stack.nodes[tried]['name']}: step 'activate' failed: {cause}" in run.text
    assert [seen(stack, node) for node in DB] == [before] * 2
    assert stack.on(tried, "ls -d /etc/extra 2>/dev/null || true") == ""
    stack.up()
    assert ran(stack, tried) == ["inactive", "active"]
    assert [stack.pulse(node)[:3] for node in DB] == pulses
    operator.require_well(stack)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"packages": ["no-such"]}, "Unable to locate package no-such"),
        ({"sysctls": {"net.ipv4.no_such": 1}}, "the kernel has no net.ipv4.no_such"),
        ({"sysctls": {"net.ipv4.tcp_syn_retries": "lots"}}, "cannot set net.ipv4.tcp_syn_retries"),
        ({"files": {"/etc/apt": "x"}}, "it is also the folder of /etc/apt/sources.list"),
        ({"files": {"/etc/ssl": "x"}}, "/etc/ssl, of os.files, is a folder"),
    ],
)
def test_a_setting_that_fails_names_its_cause(stack, edit, cause):
    with operator.edited(stack, {"pools.apps.os": edit}):
        run = stack.up(check=False)

    assert run.status
    assert cause in run.text


def test_status_shows_drift_and_its_advice_mends_it(stack):
    stack.up()
    before = seen(stack, "db-1")
    stack.on(
        "db-1", "sysctl -w net.core.somaxconn=9; chmod 666 /etc/issue; dpkg -P second; rm -r /srv/*"
    )

    assert sorted(operator.findings(stack)) == [
        "db-1: changed /etc/issue",
        "db-1: changed the sysctl net.core.somaxconn",
        f"db-1: missing {ODD}",
        "db-1: missing the package second",
    ]
    operator.follow_advice(stack)
    assert (seen(stack, "db-1"), operator.findings(stack)) == (before, [])


def test_an_update_reboots_only_where_the_system_asks(stack):
    stack.apt.publish("second", 2, "hostname | grep -q db-2 && touch /run/reboot-required || true")
    before = {node: stack.pulse(node)[:3] for node in (*DB, *OTHERS)}
    stack.config["os"]["update"] = 1
    with running(stack, workload("moved", stack.nodes["db-2"]["name"])):
        (pod,) = operator.pods(stack, "moved")
        kinds, _, _ = operator.explain(stack)
        stack.up()
        after = operator.uids(stack, "moved")

    assert pod["spec"]["nodeName"] == stack.nodes["db-2"]["name"]
    assert pod["metadata"]["uid"] not in after
    assert "reboot" in kinds
    assert [node for node in before if stack.pulse(node)[:3] != before[node]] == ["db-2"]
    assert [seen(stack, node)[:2] for node in DB] == [["2222", "first1,second2,"]] * 2
    assert not stack.node("db-2")["spec"].get("unschedulable")
    assert stack.up().steps == []


def test_a_replacement_gets_it_all(stack):
    stack.apt.publish("second", 3)
    old = stack.nodes["db-2"]["name"]
    hollow.edit(stack, {"pools.db.nodes.2.generation": 2})

    assert visited(stack.up()) == {"db-2"}
    assert stack.nodes["db-2"]["name"] != old
    assert seen(stack, "db-2") == ["2222", "first1,second3,", "604", "db", "60"]
    assert ran(stack, "db-2") == ["inactive"]


def test_a_secret_shows_nowhere(stack):
    stack.write()
    for key, value in {"key": SECRET, "command": f"echo '{SECRET}' | rev; exit 1"}.items():
        stack.run("pulumi", "config", "set", "--secret", f"tests:{key}", stdin=value)
    sealed = yaml.safe_load(stack.file.read_text())["config"]
    stack.config["pools"]["apps"]["os"] = own = {"files": {"/etc/app.key": sealed["tests:key"]}}
    said = [stack.kubeloft("explain").text, stack.pulumi("up", "--diff").text]
    assert stack.on("apps-1", "stat -c %a /etc/app.key; cat /etc/app.key") == f"600\n{SECRET}"
    own["commands"] = [sealed["tests:command"]]
    said += [stack.up(check=False).text, stack.kubeloft("status", check=False).text]
    stack.kubeloft("logs", "--output", "logs.tar.gz")
    with tarfile.open(stack.folder / "logs.tar.gz") as logs:
        said += [logs.extractfile(each).read().decode() for each in logs if each.isfile()]
    said += [each.read_text() for each in (stack.folder / "state").rglob("*.json")]
    del stack.config["pools"]["apps"]["os"]

    assert "command 1 of os.commands exited with status 1; it is a secret" in said[2]
    for piece in SECRET.split():
        assert [text[:80] for text in said if piece in text or piece[::-1] in text] == []


def test_removing_them_cleans_up(stack):
    stack.config["pools"]["db"] = {"count": 2, "nodes": stack.config["pools"]["db"]["nodes"]}
    del stack.config["os"]
    stack.up()

    plain = seen(stack, "control-1")
    for node in DB:
        eventually("room for 110 pods", lambda node=node: seen(stack, node)[-1] == "110")
        assert [plain[0], *plain[2:]] == [seen(stack, node)[0], *seen(stack, node)[2:]]
    look = "ls /srv /etc/sysctl.d /etc/app.key /var/lib/kubeloft/os; cat /etc/apt/sources.list; "
    look += "sysctl net.ipv4.ip_local_port_range; grep -c second /etc/containerd/config.toml"
    (left,) = {stack.on(node, f"({look}) 2>/dev/null || true") for node in (*DB, *OTHERS)}
    assert ("trusted" in left, "kubeloft-os" in left, "app.key" in left) == (False,) * 3
    assert stack.kubectl("get", "runtimeclass", "-oname") == ""
    operator.require_well(stack)
