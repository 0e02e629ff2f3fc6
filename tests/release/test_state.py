"""The state and the snapshot of a real cluster that the release built, with a registry."""

import json
import subprocess

import pytest
import yaml

from kubeloft.features.snapshots import files as store
from kubeloft.features.snapshots import seal
from kubeloft.pki import Pki
from tests.release import stored
from tests.support.clusters import Stack

pytestmark = pytest.mark.engine
# The cluster is gone, and another may have its address by now.
NO_NETWORK = ("unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "-")


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    kept = stored.read("state")
    made = Stack(tmp_path_factory.mktemp("release"), passphrase=stored.PASSPHRASE)
    made.file.write_text(kept["file"])
    made.run("pulumi", "stack", "import", stdin=json.dumps(kept["state"]))
    return made


def test_a_preview_only_updates(stack):
    steps = json.loads(stack.run(*NO_NETWORK, "pulumi", "preview", "--json").stdout)["steps"]

    assert "kubeloft:registry" in yaml.safe_load(stack.file.read_text())["config"]
    assert [(s["op"], s["urn"]) for s in steps if s["op"] not in ("same", "update")] == []


def test_explain_reads_it_and_finds_no_drain_and_no_loss(stack):
    report = json.loads(stack.run(*NO_NETWORK, "kubeloft", "explain", "--format=json").stdout)

    (cluster,) = report["clusters"]
    assert [each["fate"] for each in cluster["nodes"]] == ["stays", "stays"]
    assert {*report["kinds"]} <= {"any", "restart", "outage", "firewall"}
    assert ({each["reason"] for each in cluster["opened"]}, cluster["closed"]) == (
        {"NodePorts"},
        [],
    )


def test_the_state_s_keys_verify_and_decrypt_the_snapshot(stack, tmp_path):
    state = json.loads(stack.run("pulumi", "stack", "export", "--show-secrets").stdout)
    (keys,) = [r for r in state["deployment"]["resources"] if r["urn"].endswith("::cluster-pki")]
    pki = Pki.loads(json.loads(keys["outputs"]["stdout"]["plaintext"]))

    seal.read(stored.SNAPSHOT).require_from(store.owner(pki), pki.etcd_ca.cert)

    # As docs/runbooks/snapshots.md tells an operator to open one.
    unpack = 'tail -n +2 "$1" | openssl enc -d -aes-256-ctr -pbkdf2 -pass "pass:$2" | tar -xz'
    command = ["sh", "-c", unpack, "-", stored.SNAPSHOT, store.passphrase(pki)]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert b"/registry/configmaps/kept/note" in (tmp_path / "etcd.db").read_bytes()
