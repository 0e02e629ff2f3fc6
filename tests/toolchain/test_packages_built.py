"""Runs what the packages source makes. Images run in a user namespace with only loopback."""

import io
import json
import subprocess
import tarfile

import pytest

from kubeloft import versions
from kubeloft.clients import oci
from kubeloft.cni import flannel
from kubeloft.offline.packages import host
from kubeloft.toolchain import supply
from kubeloft.toolchain.store import file_path
from kubeloft.versions import Artifacts, Download, Version

pytestmark = pytest.mark.engine
KUBERNETES = Version(1, 34, 3)


@pytest.fixture(autouse=True)
def _packages(monkeypatch):
    monkeypatch.setenv("KUBELOFT_SOURCE", "packages")


def output(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def unpack(name, folder):
    store = supply.lab_bundle(Artifacts(images=(name,), arches=(host.arch(),)))
    index = store.document(store.images()[name]["digest"])
    manifest = store.document(oci.for_arch(index, host.arch())[0]["digest"])
    for layer in manifest["layers"]:
        output("tar", "-xf", store.blob(layer["digest"]), "-C", folder)
    return store.document(manifest["config"]["digest"])["config"]


def inside(folder, config, *command):
    # --kill-child and --pid end whatever the command leaves running.
    namespaces = ["--map-root-user", "--net", "--pid", "--kill-child", f"--root={folder}"]
    return output("env", *config["Env"], "unshare", *namespaces, *command)


@pytest.mark.parametrize(
    ("name", "version", "commands"),
    [
        ("kubeadm", "1.34.3", ["kubeadm version"]),
        ("kubelet", "1.34.3", ["kubelet --version"]),
        ("runc", versions.RUNC, ["runc --version"]),
        ("crictl", versions.CRICTL, ["crictl --version"]),
        ("cni-plugins", versions.CNI_PLUGINS, ["bridge", "host-local", "portmap", "macvlan"]),
        (
            "containerd",
            versions.CONTAINERD,
            ["bin/containerd --version", "bin/ctr --version", "bin/containerd-shim-runc-v2 -v"],
        ),
        (
            "etcd",
            "3.6.5",
            ["{top}/etcd --version", "{top}/etcdctl version", "{top}/etcdutl version"],
        ),
    ],
)
def test_a_download_has_upstreams_layout_and_version(tmp_path, name, version, commands):
    download = Download(name, version, host.arch())
    store = supply.lab_bundle(Artifacts(downloads=(download,)))
    content = (store.folder / "files" / file_path(download.url)).read_bytes()
    if download.url.endswith("gz"):
        with tarfile.open(fileobj=io.BytesIO(content), mode="r:gz") as archive:
            archive.extractall(tmp_path, filter="data")
    else:
        (tmp_path / name).write_bytes(content)
        (tmp_path / name).chmod(0o755)

    for command in commands:
        program, *arguments = command.format(top=f"etcd-v{version}-linux-{host.arch()}").split()
        assert version in output(tmp_path / program, *arguments)


@pytest.mark.parametrize(
    ("name", "command", "expected"),
    [
        *(
            (versions.image(name, KUBERNETES), f"{name} --version", "v1.34.3")
            for name in (
                "kube-apiserver",
                "kube-controller-manager",
                "kube-scheduler",
                "kube-proxy",
            )
        ),
        (versions.image("etcd", KUBERNETES), "etcdutl version", "3.6.5"),
        (versions.image("coredns", KUBERNETES), "/coredns -plugins", "prometheus"),
        (flannel.Flannel().image, "/opt/bin/flanneld --version", "v0.28.9"),
        (flannel.Flannel().plugin_image, "cp -v /flannel /tmp/flannel", "/tmp/flannel"),
    ],
)
def test_an_image_runs_its_program(tmp_path, name, command, expected):
    assert expected in inside(tmp_path, unpack(name, tmp_path), *command.split())


def test_the_base_can_program_a_firewall(tmp_path):
    script = """
    iptables -t nat -A OUTPUT -p tcp -m comment --comment web -j DNAT --to-destination 127.0.0.2:80
    iptables-save
    nft list tables
    ipset create pods hash:ip
    ipset list -n
    conntrack --version
    /sbin/ip -json link
    """
    config = unpack(versions.image("kube-proxy", KUBERNETES), tmp_path)

    said = inside(tmp_path, config, "sh", "-ec", script)

    for expected in ("--to-destination 127.0.0.2:80", "table ip nat", "pods", '"ifname":"lo"'):
        assert expected in said


def test_busybox_serves_and_fetches_by_name(tmp_path):
    config = unpack(versions.PROBE_IMAGE, tmp_path)
    (tmp_path / "etc/hosts").write_text("127.0.0.1 web\n")
    (tmp_path / "tmp/index.html").write_text("hello")
    script = "ip link set lo up; which nslookup nc ping; httpd -h /tmp; wget -qO- http://web/"
    (tmp_path / "dev").mkdir()
    (tmp_path / "dev/null").touch()

    assert inside(tmp_path, config, "/bin/sh", "-ec", script).endswith("hello")


def test_pause_waits_and_ends_cleanly(tmp_path):
    config = unpack(versions.image("pause", KUBERNETES), tmp_path)

    output("timeout", "--preserve-status", "1", f"{tmp_path}{config['Entrypoint'][0]}")


@pytest.mark.slow
def test_the_registry_serves_with_its_own_entrypoint(tmp_path):
    config = unpack("docker.io/library/registry:2.8.3", tmp_path)
    (tmp_path / "dev").mkdir()
    (tmp_path / "dev/null").touch()
    script = """ip link set lo up; "$@" >/tmp/log 2>&1 &
    until wget -qO- http://127.0.0.1:5000/v2/_catalog 2>/tmp/tries; do sleep 0.1; done"""

    said = inside(tmp_path, config, "sh", "-c", script, "sh", *config["Entrypoint"], *config["Cmd"])

    assert json.loads(said) == {"repositories": []}


@pytest.mark.slow
def test_haproxy_is_on_the_path(tmp_path):
    config = unpack("docker.io/library/haproxy:3.0", tmp_path)

    assert "HAProxy version" in inside(tmp_path, config, "haproxy", "-v")


def test_the_kubernetes_plugin_gives_objects_from_yaml_their_usual_types(own_stacks):
    program = """
import pulumi
import pulumi_kubernetes as k8s

kinds = {"ConfigMap": "v1", "Lease": "coordination.k8s.io/v1"}
meta = {"name": "a", "namespace": "b"}
objects = [{"apiVersion": api, "kind": kind, "metadata": meta} for kind, api in kinds.items()]
opts = pulumi.ResourceOptions(provider=k8s.Provider("files", render_yaml_to_directory="out"))
group = k8s.yaml.v2.ConfigGroup("group", objs=objects, opts=opts)
pulumi.export("made", group.resources.apply(lambda made: [type(r).__name__ for r in made]))
"""
    stack = own_stacks(program=program)
    del stack.environment["KUBECONFIG"]

    stack.pulumi("up")

    made = json.loads(stack.run("pulumi", "stack", "output", "--json", "made").stdout)
    assert sorted(made) == ["ConfigMap", "Lease"]
    assert len(list(stack.folder.glob("out/*/*.yaml"))) == 2
