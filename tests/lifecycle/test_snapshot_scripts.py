"""The nodes' scripts for their store, run by real bash against a real etcd."""

import json
import os
import shutil
import subprocess
from base64 import b64decode
from contextlib import ExitStack
from dataclasses import replace

import pytest

from kubeloft.errors import KubeloftError
from kubeloft.features.snapshots import files as store
from kubeloft.features.snapshots import seal
from kubeloft.node.text import script, shell_values
from kubeloft.pki import Pki
from kubeloft.plan.reading import from_config
from kubeloft.versions import Version
from tests.support import sites, stores
from tests.support.clusters import eventually, pools

pytestmark = pytest.mark.engine
CLIENT = "control/etc/kubernetes/pki/external-etcd"
# What the rest of a node would supply: no API to ask, and no proxy.
NODE = """
set -Eeuo pipefail
kube() { false; }
with_proxy() { "$@"; }
joined() { [[ ! ${NEW-} ]]; }
runs_etcd() { true; }
check_version() { true; }
active_version() { echo 1.34.3; }
trap 'fail "$BASH_COMMAND"' ERR
exec 3>&1 >&2
"""


@pytest.fixture(scope="module")
def etcd(tmp_path_factory):
    with stores.Etcd(tmp_path_factory.mktemp("etcd"), "127.0.0.1").running() as running:
        running.ctl("put", "/registry/proof", "a value worth keeping")
        yield running


class Node:
    def __init__(self, folder, etcd, **settings):
        config = {"version": "1.34", "platform": "local", "pools": pools(1), "etcd": settings}
        plan = from_config("demo", config)
        # That etcd's CA plays the cluster's own.
        self.pki = replace(etcd.pki, etcd_ca=etcd.pki.ca)
        site, self.folder = replace(sites.site(plan, "control-1"), pki=self.pki), folder
        files = {each.path: each.text for each in store.inputs(site)} | {
            "pki/etcd/ca.crt": etcd.pki.ca.cert,
            "pki/etcd/ca.key": etcd.pki.ca.key,
            "pki/etcd/healthcheck-client.crt": etcd.client.cert,
            "pki/etcd/healthcheck-client.key": etcd.client.key,
            "apiserver/encryption.yaml": "the keys to the Secrets",
            "kubeadm.yaml": "",
            f"{CLIENT}-ca.crt": etcd.pki.ca.cert,
            f"{CLIENT}-client.crt": etcd.client.cert,
            f"{CLIENT}-client.key": etcd.client.key,
        }
        for path, text in files.items():
            (folder / path).parent.mkdir(exist_ok=True, parents=True)
            (folder / path).write_text(text)
        self.values = store.values(site) | {
            **dict.fromkeys(("STATE", "STAGED", "K"), str(folder)),
            **{"ROLE": "control-plane", "VERSION": "1.34.3", "PATIENCE": 1, "URL_HOST": "node"},
            "NODE": site.name,
            "FAILURE": str(folder / "failure"),
            "ETCD_TOOLS": str(etcd.folder),
            "ETCD_URLS": [etcd.url],
        }

    def run(self, verb, **values):
        names = ["node/sigv4", "node/http", "lifecycle/shell/etcd", "lifecycle/shell/files"]
        names += [f"features/snapshots/{each}" for each in ("store", "snapshots", "restore")]
        parts = (
            script("lifecycle/shell/common"),
            shell_values(self.values | values),
            *map(script, names),
        )
        return subprocess.run(
            ["bash", "-c", "".join(parts) + NODE + verb],
            env={"PATH": os.defpath},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )

    def take(self, kind, day):
        """`date` stands still, so that no test waits for the next second."""
        clock = f'date() {{ [[ $1 == +%s ]] && echo {day * 86400} || command date "$@"; }}\n'
        done = self.run(clock + "snapshot", KIND=kind)
        assert not done.returncode, done.stderr
        return self.folder / "snapshots" / seal.NAME.findall(done.stdout)[0]


@pytest.fixture(scope="module")
def taken(tmp_path_factory, etcd):
    node = Node(tmp_path_factory.mktemp("node"), etcd)
    return node, node.take("manual", 3)


def test_it_opens_as_the_runbook_says_and_holds_all_that_a_restore_needs(taken, tmp_path):
    node, file = taken
    (tmp_path / "passphrase").write_text(store.passphrase(node.pki))
    command = f"tail -n +2 {file} | openssl enc -d -aes-256-ctr -pbkdf2 -pass file:passphrase"
    subprocess.run(f"{command} | tar -xz", shell=True, cwd=tmp_path, check=True)

    assert b"a value worth keeping" in (tmp_path / "etcd.db").read_bytes()
    assert (tmp_path / "pki/etcd/ca.key").read_text() == node.pki.etcd_ca.key
    assert (tmp_path / "apiserver/encryption.yaml").exists()
    sealed = seal.read(file)
    sealed.require_from(store.owner(node.pki), node.pki.etcd_ca.cert)
    assert (str(sealed.version), f"{sealed.taken:%F}") == ("1.34.3", "1970-01-04")


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda data: data[:-1], "cut short"),
        (lambda data: data[:100], "first line"),
        (lambda data: b"", "not a kubeloft snapshot"),
        (lambda data: data + b"\n", "damaged"),
        (lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:], "damaged"),
        (lambda data: data.replace(b" 1.34.3 ", b" 1.33.3 ", 1), "altered"),
    ],
)
def test_a_harmed_file_is_refused(taken, tmp_path, harm, cause):
    node, file = taken
    (tmp_path / "copy").write_bytes(harm(file.read_bytes()))

    with pytest.raises(KubeloftError, match=cause):
        seal.read(tmp_path / "copy").require_from(store.owner(node.pki), node.pki.etcd_ca.cert)


def test_only_its_own_cluster_at_its_minor_or_the_next_takes_it(taken):
    sealed, other = seal.read(taken[1]), Pki.generate()

    with pytest.raises(KubeloftError, match="another cluster"):
        sealed.require_from(store.owner(other), other.etcd_ca.cert)
    sealed.require_fit(Version(1, 34, 0))
    sealed.require_fit(Version(1, 35, 4))
    for minor in (33, 36):
        with pytest.raises(KubeloftError, match=r"only 1\.34 and 1\.35"):
            sealed.require_fit(Version(1, minor, 0))


@pytest.mark.slow
def test_the_node_and_the_bucket_keep_the_newest_of_each_kind(tmp_path, etcd):
    port = stores.free_port()
    s3 = {"endpoint": f"http://127.0.0.1:{port}", "bucket": "backups"}
    s3 |= {"accessKey": stores.ACCESS_KEY, "secretKey": stores.SECRET_KEY}
    node = Node(tmp_path, etcd, snapshots={"keep": 2, "s3": s3})
    with stores.bucket("127.0.0.1", port) as keys:
        kinds = ("upgrade", "scheduled", "scheduled", "scheduled")
        files = [node.take(kind, day) for day, kind in enumerate(kinds, 1)]
        kept = [files[0].name, files[2].name, files[3].name]

        assert sorted(each.name for each in (tmp_path / "snapshots").iterdir()) == kept
        assert keys() == [f"demo-{store.owner(node.pki)}/{name}" for name in kept]
        assert node.run("list_bucket").stdout.split() == kept
        node.run("from_bucket", NAME=kept[0])
        assert (tmp_path / "from-bucket").read_bytes() == files[0].read_bytes()

        wrong = Node(tmp_path, etcd, snapshots={"s3": s3 | {"secretKey": "wrong"}})
        assert wrong.run("snapshot").returncode == 1
        assert "could not be copied off" in (tmp_path / "failure").read_text()
        assert len(keys()) == 3


def test_a_snapshot_that_fails_replaces_no_older_one(tmp_path, etcd):
    node = Node(tmp_path, etcd, snapshots={"keep": 1})
    older = node.take("manual", 1)
    (tmp_path / "pki/etcd/ca.key").unlink()

    assert node.run("snapshot", KIND="manual").returncode == 1
    assert list((tmp_path / "snapshots").iterdir()) == [older]


def test_three_restored_members_form_one_cluster_at_the_revision_asked_for(taken, etcd, tmp_path):
    node, file = taken
    hosts = {f"m{n}": f"127.{os.getpid() % 256}.23.{n}" for n in (1, 2, 3)}
    members = ",".join(f"{name}=https://{host}:2380" for name, host in hosts.items())
    values = {"MEMBERS": members, "REQUEST": "a", "REVISION": 10**14}
    values["PASSPHRASES"] = ["of another generation", store.passphrase(node.pki)]

    def read():
        command = [
            etcd.folder / "etcdctl",
            f"--endpoints={url}",
            "-wjson",
            "get",
            "/registry/proof",
        ]
        return subprocess.run(command, env={}, capture_output=True).stdout

    with ExitStack() as ending:
        for name, host in hosts.items():
            (folder := tmp_path / name).mkdir()
            shutil.copy(file, folder / "restore.snapshot")
            done = node.run("restore_stage", STATE=str(folder), NODE=name, URL_HOST=host, **values)
            assert not done.returncode, done.stderr
            url = f"http://{host}:2379"
            command = [
                *(etcd.folder / "etcd", f"--name={name}", "--data-dir=restore/etcd"),
                *(f"--listen-peer-urls=https://{host}:2380", "--peer-auto-tls"),
                *(f"--listen-client-urls={url}", f"--advertise-client-urls={url}"),
            ]
            member = subprocess.Popen(command, cwd=folder, env={}, stderr=subprocess.DEVNULL)
            ending.enter_context(member)
            ending.callback(member.kill)
        found = json.loads(eventually("a quorum", read, 90))

    assert found["header"]["revision"] == 10**14
    assert b64decode(found["kvs"][0]["value"]) == b"a value worth keeping"


def test_a_second_attempt_at_a_restore_keeps_the_original_data(tmp_path, etcd):
    node = Node(tmp_path, etcd)
    (tmp_path / "etcd/original").mkdir(parents=True)
    for attempt in ("first", "second"):
        (tmp_path / "restore/etcd" / attempt).mkdir(parents=True)
        assert not node.run("sync() { true; }; restore_swap", REQUEST="a").returncode

    found = sorted(str(each.relative_to(tmp_path)) for each in tmp_path.glob("etcd*/*"))
    assert found == ["etcd.before-a/original", "etcd/second"]


def test_an_external_prefix_is_one_clusters_alone(tmp_path, etcd):
    node = Node(tmp_path, etcd)

    def refusal(prefix, **values):
        failure = tmp_path / "failure"
        failure.unlink(missing_ok=True)
        failed = node.run("prepare_store", EXTERNAL=prefix, **values).returncode
        return failure.read_text() if failed else None

    assert "none of this cluster's data" in refusal("/free")
    assert refusal("/free", NEW="yes") is None
    assert refusal("/free") is None
    assert "another cluster's data" in refusal("/free", NEW="yes", OWNER="other")
    assert "another cluster's data" in refusal("/registry", NEW="yes")
    assert etcd.ctl("get", "/registry", "--prefix", "--keys-only").split() == ["/registry/proof"]
