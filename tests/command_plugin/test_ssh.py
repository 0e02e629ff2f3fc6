"""Reaching a host: retries, keys, bastions and lost connections."""

import socket
import subprocess
import tempfile
from concurrent.futures import wait

import pytest

from tests.command_plugin.wire import Refused, until_exists, wait_for
from tests.support.sshd import SshServer


def hello(plugin, server, **connection):
    return plugin.command(create="echo hello", connection=server.connection(**connection))


def succeeds_after_a_retry(command, remedy=lambda: None):
    running = command.start()
    wait_for(lambda: command.lines)
    remedy()
    return running.result()["stdout"] == "hello"


@pytest.fixture
def bastion():
    with SshServer() as server:
        yield server


@pytest.fixture
def closed():
    with SshServer(listening=False) as server:
        yield server


def test_a_variable_outside_accept_env_fails_before_the_script(plugin, sshd):
    command = plugin.command(create="true", environment={"X": "1"}, connection=sshd.connection())

    with pytest.raises(Refused, match='could not set environment variable "X": ssh: setenv failed'):
        command.create()
    assert sshd.commands == []


def test_an_empty_script_does_not_open_a_shell_on_stdin(plugin, sshd):
    plugin.command(create="", connection=sshd.connection()).create()

    assert sshd.commands == [""]


def test_a_connection_lost_mid_script_fails(plugin, sshd):
    command = plugin.command(create=f"echo in; {until_exists('go')}", connection=sshd.connection())
    running = command.start()
    wait_for(lambda: command.lines)

    sshd.drop_connections()

    assert "remote command exited without exit status" in str(running.exception())


@pytest.mark.parametrize("limit", [0, 3])
def test_a_refusing_port_is_retried_to_the_limit(plugin, closed, limit):
    command = hello(plugin, closed, dialErrorLimit=limit)

    with pytest.raises(Refused, match=f"^after {limit} failed attempts: .*connection refused"):
        command.create()
    assert command.lines == [f"Dial {n + 1}/{limit} failed: retrying" for n in range(limit)]


def test_a_late_port_recovers(plugin, closed):
    assert succeeds_after_a_retry(hello(plugin, closed), closed.listen)


def test_a_late_login_recovers(plugin, sshd):
    sshd.rejected_logins = 2

    assert hello(plugin, sshd).create()["stdout"] == "hello"
    assert sshd.logins == 3


def test_the_dial_timeout_does_not_bound_a_silent_port(plugin, sshd):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1]
        running = hello(plugin, sshd, port=port, perDialTimeout=1, dialErrorLimit=0).start()
        with silent.accept()[0]:
            assert wait([running], timeout=1.5).not_done

    assert "after 0 failed attempts" in str(running.exception())


def test_connections_are_closed_unlike_upstreams(own_plugin, sshd, bastion):
    hello(own_plugin, sshd, proxy=bastion.connection()).create()

    wait_for(lambda: not sshd.connections and not bastion.connections)
    assert (sshd.logins, bastion.logins) == (1, 1)


def test_a_wrong_host_key_is_retried_and_never_logged_in_to(plugin, sshd, bastion):
    command = hello(plugin, sshd, hostKey=bastion.host_key, dialErrorLimit=1)

    with pytest.raises(Refused, match=r"^after 1 failed attempts: .*ssh: host key mismatch"):
        command.create()
    assert (len(command.lines), sshd.logins) == (1, 0)


def test_a_wrong_host_key_on_the_bastion_is_told_apart(plugin, sshd, bastion):
    proxy = bastion.connection(hostKey=sshd.host_key, dialErrorLimit=0)

    with pytest.raises(Refused, match=r"^proxy: .*ssh: host key mismatch"):
        hello(plugin, sshd, proxy=proxy).create()


def test_the_host_key_is_verified_behind_a_bastion(plugin, sshd, bastion):
    command = hello(
        plugin, sshd, hostKey=bastion.host_key, dialErrorLimit=0, proxy=bastion.connection()
    )

    with pytest.raises(Refused, match=r"^proxy: .*ssh: host key mismatch"):
        command.create()


def test_an_ecdsa_host_key_passes(plugin):
    with SshServer(host_key_type="ecdsa-sha2-nistp256") as server:
        assert hello(plugin, server).create()["stdout"] == "hello"


def test_an_rsa_host_key_fails_if_it_is_pinned(plugin):
    with SshServer(host_key_type="ssh-rsa") as server:
        with pytest.raises(Refused, match="no common algorithm"):
            hello(plugin, server, dialErrorLimit=0).create()
        assert hello(plugin, server, hostKey=None).create()["stdout"] == "hello"


@pytest.mark.parametrize(
    ("connection", "reason"),
    [
        ({"hostKey": ""}, "failed to parse host key"),
        ({"hostKey": "SHA256:" + "A" * 43}, "failed to parse host key"),
        ({"privateKey": "hush"}, "no key found"),
        ({"agentSocketPath": "no-agent"}, "dial unix no-agent"),
    ],
)
def test_a_malformed_key_or_dead_agent_fails_at_once(plugin, sshd, connection, reason):
    command = hello(plugin, sshd, **connection)

    with pytest.raises(Refused, match=reason) as failure:
        command.create()
    assert "hush" not in str(failure.value)
    assert (command.lines, sshd.logins) == ([], 0)


def test_login_by_password(plugin, sshd):
    sshd.password = "sesame"

    assert hello(plugin, sshd, privateKey=None, password="sesame").create()["stdout"] == "hello"
    with pytest.raises(Refused, match="unable to authenticate"):
        hello(plugin, sshd, privateKey=None, password="wrong", dialErrorLimit=0).create()


@pytest.mark.engine
def test_login_by_agent_unless_a_private_key_is_given(plugin, sshd, bastion):
    # pytest's own folders are too long for a socket's name.
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/agent"
        with subprocess.Popen(["ssh-agent", "-D", "-a", path], stdout=subprocess.PIPE) as agent:
            try:
                agent.stdout.readline()
                add = ["env", f"SSH_AUTH_SOCK={path}", "ssh-add", "-q", "-"]
                subprocess.run(add, input=sshd.private_key, text=True, check=True)
                login = {"agentSocketPath": path, "dialErrorLimit": 0}

                assert hello(plugin, sshd, privateKey=None, **login).create()["stdout"] == "hello"
                with pytest.raises(Refused, match="unable to authenticate"):
                    hello(plugin, sshd, privateKey=bastion.private_key, **login).create()
            finally:
                agent.terminate()


def test_behind_a_bastion_a_late_port_recovers(plugin, closed, bastion):
    command = hello(plugin, closed, proxy=bastion.connection())

    assert succeeds_after_a_retry(command, closed.listen)
    assert command.lines[0] == "Dial from proxy 1/10 failed: retrying"


def test_a_late_login_on_the_bastion_recovers(plugin, sshd, bastion):
    bastion.rejected_logins = 1
    command = hello(plugin, sshd, proxy=bastion.connection())

    assert succeeds_after_a_retry(command)
    assert command.lines[0] == "Dial proxy 1/10 failed: retrying"


def test_behind_a_bastion_a_login_once_rejected_never_recovers(plugin, sshd, bastion):
    sshd.rejected_logins = 1

    with pytest.raises(
        Refused, match=r"^proxy: after 2 failed attempts: ssh: handshake failed: EOF"
    ):
        hello(plugin, sshd, dialErrorLimit=2, proxy=bastion.connection()).create()
    assert sshd.logins == 1
