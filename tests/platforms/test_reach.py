"""The first login and the change of keys: against OpenSSH on lab machines, and its failures."""

import itertools
import secrets

import pytest
from pydantic import ValidationError

from kubeloft import lab, sshkeys
from kubeloft.clients import ssh
from kubeloft.errors import KubeloftError
from kubeloft.infra import Login
from kubeloft.lab import host
from kubeloft.platforms.cloud import first_login as reach
from kubeloft.platforms.cloud import userdata
from kubeloft.platforms.local.spec import Local
from tests.support.sshd import SshServer

SEED = secrets.token_hex(32)
NUMBERS = itertools.count()


class Machine:
    """A lab machine that has run the startup script, as a cloud's would."""

    def __init__(self, lab_id, bastion=None):
        self.name, self.bastion, self._lab = f"machine-{next(NUMBERS)}", bastion, lab_id
        made = self.call(
            "machine",
            role="other",
            user="admin",
            authorizedKey=sshkeys.public(SEED, "admin"),
            hostKey=sshkeys.private(SEED, "image"),
        )
        self.host, self.generation = made["addresses"][0], 1
        self.boot_key, self.own_key = reach.boot_purpose(self.name), reach.host_purpose(self.name)
        self.startup = userdata.startup_script(
            self.name, sshkeys.public(SEED, "login 1"), sshkeys.private(SEED, self.boot_key)
        )
        image = {"user": "admin", "privateKey": sshkeys.private(SEED, "admin")}
        ssh.run(self.login(host_key="image") | image, self.startup)

    def call(self, verb, **request):
        return lab.call(verb, {"lab": self._lab, "name": self.name, **request})

    def login(self, generation=None, host_key=None):
        own = {
            "host": self.host,
            "port": 22,
            "user": userdata.USER,
            "privateKey": sshkeys.private(SEED, f"login {generation or self.generation}"),
            "hostKey": sshkeys.public(SEED, host_key or self.own_key),
        }
        return own | ({"proxy": self.bastion.login()} if self.bastion else {})

    def reach(self, verb, generation=1):
        request = {"seed": SEED, "generation": generation, "machine": self.name}
        verb(request | {"host": self.host, "port": 22, "proxy": self.login().get("proxy")})
        self.generation = generation


@pytest.fixture(scope="module")
def lab_id(tmp_path_factory):
    host.ensure()
    id, bundle = f"test-{secrets.token_hex(3)}", str(tmp_path_factory.mktemp("bundle"))
    network = {"name": "reach", "ranges": ["10.214.76.0/24"], "internet": False, "rules": []}
    try:
        lab.call("network", {"lab": id, "bundle": bundle, **network})
        yield id
    finally:
        lab.call("remove-network", {"lab": id})


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(reach, "FIRST_SECONDS", 0)
    monkeypatch.setattr(reach, "AGAIN_SECONDS", 0)


@pytest.mark.cluster
def test_the_boot_key_serves_once_whatever_runs_afterwards(lab_id):
    machine = Machine(lab_id)
    machine.reach(reach.first)
    machine.reach(reach.first)  # As after a kill that left the step unrecorded.
    guest_agent = "rm /etc/ssh/ssh_host_*; ssh-keygen -A"
    ssh.run(machine.login(), guest_agent)
    ssh.run(machine.login(), machine.startup)
    machine.call("reboot")

    assert ssh.run(machine.login(), "id -un") == "root\n"
    with pytest.raises(ssh.Unreachable, match="Host key is not trusted"):
        ssh.run(machine.login(host_key=machine.boot_key), "true")


@pytest.mark.cluster
def test_a_new_seed_replaces_both_keys_and_the_old_one_is_then_not_trusted(lab_id, monkeypatch):
    machine, seed = Machine(lab_id), secrets.token_hex(32)
    machine.reach(reach.first)
    request = {"seed": seed, "earlier": [SEED], "generation": 1, "machine": machine.name}
    request |= {"host": machine.host, "port": 22}
    new = {"privateKey": sshkeys.private(seed, "login 1")}
    host_key = {"hostKey": sshkeys.public(seed, machine.own_key)}

    assert [reach.again(request), reach.again(request)] == ["2", "2"]

    ssh.run(machine.login() | new | host_key, machine.startup)
    with pytest.raises(ssh.Unreachable, match="Permission denied"):
        ssh.run(machine.login() | host_key, "true")
    leaked = sshkeys.private(SEED, machine.own_key)
    ssh.run(machine.login() | new | host_key, reach._STRICT + reach._NEW_HOST_KEY, leaked)
    monkeypatch.setenv("PULUMI_COMMAND_STDOUT", "2")
    monkeypatch.setattr(reach, "AGAIN_SECONDS", 1)
    with pytest.raises(KubeloftError, match="a host key that kubeloft did not give it"):
        reach.again(request)


@pytest.mark.cluster
def test_a_raised_key_is_the_only_one_on_the_bastion_and_behind_it(lab_id):
    bastion = Machine(lab_id)
    bastion.reach(reach.first)
    node = Machine(lab_id, bastion)
    node.reach(reach.first)

    for machine in (bastion, node):
        machine.reach(reach.again, 9)  # More keys than sshd lets one connection try.
        keys = ssh.run(machine.login(), "cat ~kubeloft/.ssh/authorized_keys")
        assert keys == sshkeys.public(SEED, "login 9") + "\n"
        with pytest.raises(ssh.Unreachable, match="Permission denied"):
            ssh.run(machine.login(generation=1), "true")


@pytest.mark.cluster
def test_a_later_run_trusts_neither_the_boot_key_nor_a_lowered_number(lab_id, request):
    fresh, raised = Machine(lab_id), Machine(lab_id)
    raised.reach(reach.first, 2)
    request.getfixturevalue("impatient")

    with pytest.raises(KubeloftError, match="a host key that kubeloft did not give it"):
        fresh.reach(reach.again)
    with pytest.raises(KubeloftError, match=r"no login key up to platform\.sshKey: 1"):
        raised.reach(reach.again, 1)


def request_for(server, **more):
    own = {"seed": SEED, "generation": 1, "machine": "demo-apps-1"}
    return own | {"host": "127.0.0.1", "port": server.port, **more}


def test_a_stranger_is_sent_nothing(impatient):
    with SshServer() as server, pytest.raises(KubeloftError, match="host key") as raised:
        reach.first(request_for(server))

    assert (server.logins, server.commands) == (0, [])
    assert SEED not in str(raised.value)


def test_the_wait_names_the_machine_and_the_likely_cause(impatient):
    expected = r"waiting for SSH to demo-apps-1 at 127\.0\.0\.1: .*network\.adminAccess"
    with SshServer(listening=False) as server, pytest.raises(KubeloftError, match=expected):
        reach.first(request_for(server))


def stored_login(server, accepts, bastion=None):
    """As a step stored it at `sshKey: 2`, for a server whose key is now that of `accepts`."""
    server.client_key = ssh.asyncssh.import_private_key(sshkeys.private(SEED, f"login {accepts}"))
    key = sshkeys.private(SEED, "login 2")
    return Login("127.0.0.1", "root", key, server.host_key, server.port, bastion, SEED, 2)


@pytest.mark.parametrize(("on_bastion", "on_node"), [(2, 2), (3, 2), (2, 3), (100, 9)])
def test_a_stored_login_works_after_the_key_is_raised(on_bastion, on_node):
    with SshServer() as node, SshServer() as bastion:
        login = stored_login(node, on_node, stored_login(bastion, on_bastion))

        assert ssh.run(login.for_delete(), "echo in") == "in\n"


def test_a_login_with_no_seed_or_no_fitting_key_is_refused():
    with SshServer() as server:
        with pytest.raises(ssh.Unreachable, match="Permission denied"):
            ssh.run(stored_login(server, 3).connection(), "true")
        with pytest.raises(ssh.Unreachable, match="Permission denied"):
            ssh.run(stored_login(server, 1).for_delete(), "true")

    assert server.commands == []


def test_every_key_that_a_stack_can_name_is_tried():
    assert Local(kind="local", sshKey=ssh.LAST_GENERATION)
    with pytest.raises(ValidationError):
        Local(kind="local", sshKey=ssh.LAST_GENERATION + 1)


def test_a_login_that_is_refused_at_first_behind_a_bastion_recovers(tmp_path, monkeypatch):
    (tmp_path / "sudo").write_text("#!/bin/sh\ncat >/dev/null\n")  # It runs nothing.
    (tmp_path / "sudo").chmod(0o755)
    node = SshServer(rejected_logins=2, env={"PATH": f"{tmp_path}:/usr/bin:/bin"})
    monkeypatch.setattr(sshkeys, "public", lambda seed, purpose: node.host_key)
    monkeypatch.setattr(sshkeys, "private", lambda seed, purpose: node.private_key)

    with node, SshServer() as bastion:
        reach.first(request_for(node, proxy=bastion.connection()))

    assert node.logins == bastion.logins == 4  # Two refused, the change, and its check.
    assert not [command for command in node.commands if "PRIVATE KEY" in command]
