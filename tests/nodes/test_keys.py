"""What the keys for nodes and components become, and what a preview says of them."""

import tomllib
from dataclasses import replace

import pytest
import yaml
from pydantic import SecretStr

from kubeloft.errors import KubeloftError
from kubeloft.features.os.checks import path_problem
from kubeloft.lifecycle.prepare.payload import payload
from kubeloft.node import kubeadm, static_pods
from kubeloft.plan.reading import from_config
from kubeloft.spec.stack_file import StackFile
from tests.support import hollow, pages, parts, sites

CONTROL = {"control": {"role": "control-plane", "count": 1}}
SECURITY = """kind: PodSecurityConfiguration
defaults: {enforce: restricted}
"""


def digests(**keys):
    made = parts.plan(**keys)
    sent = {node.id: payload(sites.site(made, node.id)) for node in made.nodes}
    return {id: (each.node_digest, each.restarts) for id, each in sent.items()}


def restarted(old, new):
    """For each node whose settings differ, what starts again."""
    before, after = digests(**old), digests(**new)
    return {
        id: sorted(n for g, own in after[id][1].items() for n in own if own[n] != was[1][g][n])
        for id, was in before.items()
        if was != after[id]
    }


def with_db(**own):
    return {"pools": CONTROL | {"apps": {"count": 1}, "db": {"count": 1, **own}}}


def test_a_node_has_the_cluster_s_settings_under_its_pool_s_and_its_own():
    def layer(n):
        sysctls = {"net.all": n, f"net.own{n}": n}
        return {
            "os": {"sysctls": sysctls, "commands": f"c{n}", "packages": f"p{n}", "update": n},
            "kubelet": {"config": {"systemReserved": {("cpu", "memory", "cpu")[n - 1]: str(n)}}},
        }

    made = parts.plan(**layer(1), **with_db(**layer(2), nodes={"1": layer(3)}))

    _, apps, db = made.nodes
    assert (apps.os.commands, db.os.commands) == (("c1",), ("c1", "c2", "c3"))
    assert (db.os.packages, db.os.update) == (("p1", "p2", "p3"), 6)
    assert db.os.sysctls == {"net.all": "3", "net.own1": "1", "net.own2": "2", "net.own3": "3"}
    assert db.kubelet.config == {"systemReserved": {"cpu": "3", "memory": "2"}}


@pytest.mark.parametrize(
    ("old", "new", "wanted"),
    [
        (with_db(), with_db(os={"packages": "a"}), {"db-1": []}),
        (with_db(), with_db(kubelet={"config": {"maxPods": 5}}), {"db-1": ["kubelet"]}),
        (with_db(), with_db(containerd={"version": "2.3.9"}), {"db-1": ["containerd"]}),
        (
            with_db(os={"files": {"/a": "x"}}),
            with_db(os={"files": {"/a": {"text": "x", "mode": "0600"}}}),
            {"db-1": []},
        ),
        (
            with_db(os={"packages": ["a", "b"], "files": {"/a": "x", "/b": "y"}}),
            with_db(os={"packages": ["b", "a"], "files": {"/b": "y", "//a": {"text": "x"}}}),
            {},
        ),
        ({}, {"cniPlugins": "1.9.9"}, {"control-1": [], "apps-1": [], "apps-2": []}),
        ({}, {"runc": {"version": "v1.4.9"}}, {"control-1": [], "apps-1": [], "apps-2": []}),
        ({}, {"etcd": {"version": "3.6.9"}}, {"control-1": ["etcd"]}),
        ({}, {"dns": {"version": "1.12.9"}}, {"control-1": ["coredns"]}),
        ({}, {"dns": {"hosts": {"a.example": "10.0.0.7"}}}, {"control-1": ["coredns"]}),
        ({}, {"kubeProxy": {"config": {"oomScoreAdj": -5}}}, {"control-1": ["kube-proxy"]}),
        *(
            ({key: {"files": {"a": "1"}}}, {key: {"files": {"a": "2"}}}, {"control-1": [pod]})
            for key, pod in {
                "apiServer": "kube-apiserver",
                "controllerManager": "kube-controller-manager",
                "scheduler": "kube-scheduler",
            }.items()
        ),
        (
            {"apiServer": {"extraArgs": {"api-audiences": ["a", "b"]}}},
            {"apiServer": {"extraArgs": {"api-audiences": ["a", "c"]}}},
            {"control-1": ["kube-apiserver"]},
        ),
    ],
)
def test_an_edit_restarts_what_it_concerns_and_no_more(old, new, wanted):
    assert restarted(old, new) == wanted


def test_set_versions_are_what_nodes_fetch_and_run():
    versions = {"etcd": {"version": "3.6.9"}, "dns": {"version": "1.12.9"}, "runc": "1.4.9"}
    made = parts.plan(**versions, cniPlugins="1.9.9", **with_db(containerd={"version": "2.3.9"}))
    config = kubeadm.cluster(sites.site(made, "control-1"))

    wanted = {"etcd-3.6.9", "runc-1.4.9", "cni-plugins-1.9.9", "containerd-2.3.9"}
    assert wanted < {each.id.removesuffix("-amd64") for each in made.artifacts.downloads}
    tags = {"registry.k8s.io/etcd:3.6.9-0", "registry.k8s.io/coredns/coredns:v1.12.9"}
    assert tags < set(made.artifacts.images)
    assert (config["etcd"]["local"]["imageTag"], config["dns"]["imageTag"]) == (
        "3.6.9-0",
        "v1.12.9",
    )


def test_the_gpu_example_has_a_class_for_its_nodes_alone():
    (example,) = (each for each in pages.blocks("nodes.md") if "nvidia" in each)
    made = parts.plan(pools=CONTROL | pages.keys(example)["pools"])

    found = [each for part in made.parts for each in parts.objects(made, part)]
    (runtime,) = parts.of_kind(found, "RuntimeClass")
    selector = runtime["scheduling"]["nodeSelector"].items()
    assert [n.id for n in made.nodes if selector <= n.labels.items()] == ["gpu-1", "gpu-2"]
    config = tomllib.loads(sites.files(made, "gpu-1")["/etc/containerd/config.toml"].text)
    runtimes = config["plugins"]["io.containerd.cri.v1.runtime"]["containerd"]["runtimes"]
    assert runtimes[runtime["handler"]]["options"]["SystemdCgroup"] is True
    assert "BinaryName" not in runtimes["runc"]["options"]


@pytest.mark.parametrize("page", ["nodes.md", "dns.md", "monitoring.md", "runbooks/security.md"])
def test_the_docs_examples_pass_a_preview(page):
    for keys in map(pages.keys, pages.blocks(page)):
        assert parts.plan(**keys | {"pools": CONTROL | keys.get("pools", {})}).nodes


def test_no_file_of_kubeloft_s_can_be_given_under_os():
    keys = {"proxy": {"http": "p.example"}, "mirrors": {"docker.io": "m.example"}, "registry": True}
    options = {"controlPlane": {"adminGroup": "ops"}, "network": parts.IPV4 | {"dnsUpstreams": []}}
    made = parts.plan(**keys, **options, underlay={"kind": "openvpn"})
    context = replace(sites.site(made, "control-1"), artifact_server="http://a.example")
    paths = [*sites.files(made, "control-1"), *(f.path for f in static_pods.files(context))]

    assert len(paths) > 30
    assert [path for path in paths if not path_problem(path)] == []
    for path in ("/etc/hosts.allow", "/var/lib/kubelet/seccomp/a.json", "/etc/containerd/a.toml"):
        assert path_problem(path) is None


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"os": {"files": {"etc/motd": "x"}}}, "expected a file's absolute path"),
        ({"os": {"files": {"/srv/../etc/hosts": "x"}}}, "expected a file's absolute path"),
        ({"os": {"files": {"/a\nb": "x"}}}, "cannot hold a control character"),
        ({"os": {"files": {"/etc//./kubernetes/x": "x"}}}, "kubeloft owns this path"),
        (with_db(os={"files": {"/usr/local/bin/runc": "x"}}), "pools.db.os.files./usr/local/bin/"),
        ({"os": {"files": {"/etc": "x"}}}, "this is a folder"),
        ({"os": {"files": {"/a": "x", "/a/b": "x"}}}, "it is also the folder of /a/b"),
        ({"os": {"files": {"/a": "x" * 70_000}}}, "is longer than 64 KiB"),
        ({"os": {"files": {"/a": {"text": "x", "mode": 384}}}}, "expected octal digits in quotes"),
        ({"os": {"files": {"/a": {"txt": "x"}}}}, "did you mean `text`?"),
        ({"os": {"commands": "a\0b"}}, "holds a NUL character"),
        (
            {"os": {"commands": [{"echo a": "b"}]}},
            "os.commands[0]: expected text; put it in quotes",
        ),
        ({"os": {"packages": "a b"}}, "give one package per item"),
        ({"os": {"packages": ["--purge", "ssh-"]}}, 'os.packages[1]: "ssh-": give one package'),
        ({"os": {"modules": "a b=1"}}, "options go in /etc/modprobe.d"),
        ({"os": {"sysctls": {"net..x": 1}}}, "expected a sysctl's name"),
        ({"os": {"sysctls": {"net.x": True}}}, "the kernel takes 1 or 0"),
        ({"os": {"sysctls": {"net.x": ""}}}, "needs a value"),
        ({"os": {"sysctls": {"net": {"ipv4": {"ip_forward": 0}}}}}, "the pod network needs 1"),
        ({"os": {"sysctls": {"vm.overcommit_memory": 2}}}, "the kubelet needs 1"),
        (
            {"platform": "local", "network": {}, "os": {"sysctls": {"vm.swappiness": 1}}},
            "machines on local share your kernel",
        ),
        ({"apiServer": {"files": {"../ca.crt": "x"}}}, "expected a name with no folder"),
        ({"apiServer": {"files": {"encryption.yaml": "a: b"}}}, "kubeloft keeps its keys there"),
        ({"apiServer": {"files": {"a.yaml": {"kind": "Policy"}}}}, "put `|` after its name"),
        ({"scheduler": {"files": {"a.yaml": "a: b\n c: d"}}}, "not valid YAML; see its line 2"),
        ({"apiServer": {"files": {"a.yaml": SECURITY}}}, "add kube-system to `exemptions"),
        ({"apiServer": {"extraArgs": {"api-audiences": []}}}, "at least 1 item"),
        ({"etcd": {"version": "3.5.30"}}, "set a patch of 3.6"),
        ({"dns": {"stubDomains": {"a b": "10.0.0.1"}}}, "expected a DNS name"),
        ({"dns": {"stubDomains": {"a.example": "ns.example"}}}, "expected an address such as"),
        ({"dns": {"stubDomains": {"a.example": "127.0.0.53"}}}, "this is CoreDNS itself"),
        ({"dns": {"stubDomains": {"a.example": "10.96.0.10"}}}, "CoreDNS's own address"),
        ({"dns": {"stubDomains": {"Cluster.Local.": "10.0.0.1"}}}, "by `network.dnsDomain`"),
        ({"dns": {"resources": {"requests": {"memory": "1Gi"}}}}, "is above the limit, 170Mi"),
    ],
)
def test_what_can_only_fail_is_refused(keys, cause):
    assert cause in parts.refusal(**keys)


@pytest.mark.parametrize(
    ("keys", "risk"),
    [
        ({"os": {"files": {"/etc/ssh/sshd_config": "x"}}}, "locks kubeloft out"),
        ({"os": {"packages": "docker.io"}}, "may clash"),
        ({"os": {"sysctls": {"net.netfilter.nf_conntrack_max": 9}}}, "kube-proxy sets this too"),
        ({"runc": "1.1.0"}, "is older than the default"),
    ],
)
def test_what_is_risky_gets_a_warning(keys, risk):
    assert [risk in each for each in parts.plan(**keys).warnings()] == [True]


def test_monitoring_opens_each_port_to_the_nodes_that_run_pods_alone():
    rules = [rule for rule in parts.plan(monitoring=True).firewall if "metrics" in rule.reason]

    assert {rule.ports[0] for rule in rules} == {2381, 10249, 10250, 10257, 10259}
    assert {(rule.source, rule.roles) for rule in rules} == {("nodes", ("control-plane", "worker"))}


class TestSecrets:
    @pytest.fixture
    def read(self, tmp_path):
        def read(typed, revealed):
            file = tmp_path / "Pulumi.test.yaml"
            file.write_text(yaml.safe_dump({"config": {"kubeloft:os": typed} if typed else {}}))
            data = {"version": "1.34", "platform": "local", "pools": CONTROL, "os": revealed}
            return from_config("test", data, ["os"], StackFile(file, "test")).spec.os

        return read

    def test_only_what_the_stack_file_seals_is_one(self, read):
        sealed = {"secure": "v1:x"}
        typed = {
            "files": {"/a": sealed, "/b": "b", "/c": {"text": sealed}},
            "commands": ["d", sealed],
        }
        own = read(
            typed, {"files": {"/a": "a", "/b": "b", "/c": {"text": "c"}}, "commands": ["d", "e"]}
        )

        assert [each.bits for each in own.files.values()] == [0o600, 0o644, 0o600]
        assert own.commands == ("d", SecretStr("e"))

    def test_all_is_one_if_the_file_does_not_say(self, read):
        own = read(None, {"files": {"/a": {"text": "a", "mode": "644"}}, "commands": "b"})

        assert (own.files["/a"].text, own.commands) == (SecretStr("a"), (SecretStr("b"),))

    def test_no_refusal_shows_one(self, read):
        with pytest.raises(KubeloftError, match="holds a NUL") as caught:
            read({"commands": {"secure": "v1:x"}}, {"commands": "hunter\0two"})

        assert "hunter" not in str(caught.value)


@pytest.mark.engine
def test_more_text_than_pulumi_can_pass_on_is_named_as_the_cause(stacks):
    files = {f"/srv/{number}": "x" * 50_000 for number in range(3)}
    stack = hollow.stack(stacks, apply=False, os={"files": files})

    for command in ("explain", "setup"):
        assert "configuration passes 128 KiB" in stack.kubeloft(command, check=False).text
