"""A loopback SSH server for tests, which runs commands as the current user.

    with SshServer() as server:
        remote.Command("x", connection=server.connection(), create="hostname")

It differs from asyncssh's defaults where OpenSSH does: it refuses variables outside `accept_env`,
drops a connection that sends an oversized request, and makes no SHA-1 signatures. It also serves
as a bastion, to loopback only. It lives in a thread, so tests stay synchronous.
"""

import asyncio
import os
import signal
import socket
import threading
import warnings
from asyncio.subprocess import PIPE
from contextlib import suppress
from fnmatch import fnmatchcase

with warnings.catch_warnings(action="ignore"):
    import asyncssh

HOST = "127.0.0.1"
_OPENSSH_PACKET_LIMIT = 256 * 1024


class SshServer:
    """Attributes may be changed while it runs.

    `commands` lists what was run, `logins` counts connections that reached the login, and the
    first `rejected_logins` of those are turned away. With `listening=False` the port is reserved
    but refuses connections until `listen()`.
    """

    def __init__(
        self,
        *,
        host_key_type="ssh-ed25519",
        accept_env=(),
        password=None,
        rejected_logins=0,
        listening=True,
        cwd=None,
        env=None,
    ):
        self.accept_env = accept_env
        self.password = password
        self.rejected_logins = rejected_logins
        self.cwd = cwd
        self.env = {"PATH": os.environ["PATH"]} if env is None else env
        self.commands = []
        self.logins = 0
        self.connections = set()
        self.client_key = asyncssh.generate_private_key("ssh-ed25519")
        self.private_key = self.client_key.export_private_key().decode()
        self._host_key = asyncssh.generate_private_key(host_key_type)
        self.host_key = self._host_key.export_public_key().decode().strip()
        self._socket = socket.socket()
        self._socket.bind((HOST, 0))
        self.port = self._socket.getsockname()[1]
        self._listen_at_start = listening
        self._listener = None
        self._processes = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        if self._listen_at_start:
            self.listen()
        return self

    def __exit__(self, *_):
        self._call(self._shut_down())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._socket.close()

    def connection(self, **overrides):
        """The `connection` input of a remote Command. An override of None removes that key."""
        values = {
            "host": HOST,
            "port": self.port,
            "user": "tester",
            "privateKey": self.private_key,
            "hostKey": self.host_key,
        }
        return {key: value for key, value in (values | overrides).items() if value is not None}

    def listen(self):
        self._call(self._listen())

    def drop_connections(self):
        for connection in list(self.connections):
            self._loop.call_soon_threadsafe(connection.abort)

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(timeout=60)

    async def _listen(self):
        (pair,) = asyncssh.load_keypairs([self._host_key])
        pair.host_key_algorithms = [name for name in pair.host_key_algorithms if name != b"ssh-rsa"]
        self._listener = await asyncssh.listen(
            sock=self._socket,
            server_factory=lambda: _Login(self),
            server_host_keys=[pair],
            encoding=None,
            config=None,
            gss_host=None,
        )

    async def _shut_down(self):
        if self._listener:
            self._listener.close()
        for connection in list(self.connections):
            connection.abort()
        for process in self._processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        if tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(tasks, timeout=5)

    async def _execute(self, session):
        self.commands.append(session.command)
        # A session without a command is a shell, which reads its script from stdin.
        arguments = [] if session.command is None else ["-c", session.command]
        process = await asyncio.create_subprocess_exec(
            "bash",
            "--norc",
            *arguments,
            cwd=self.cwd,
            env={**self.env, **session.env},
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            start_new_session=True,
        )
        self._processes.add(process)
        feeder = asyncio.create_task(_feed(session.stdin, process.stdin))
        await asyncio.gather(
            _copy(process.stdout, session.stdout), _copy(process.stderr, session.stderr)
        )
        status = await process.wait()
        self._processes.remove(process)
        feeder.cancel()
        if status < 0:
            session.exit_with_signal(signal.Signals(-status).name.removeprefix("SIG"))
        else:
            session.exit(status)


class _Login(asyncssh.SSHServer):
    def __init__(self, server):
        self._server = server

    def connection_made(self, conn):
        self._connection = conn
        self._server.connections.add(conn)

    def connection_lost(self, exc):
        self._server.connections.discard(self._connection)

    def begin_auth(self, username):
        if not hasattr(self, "_welcome"):
            self._server.logins += 1
            self._welcome = self._server.logins > self._server.rejected_logins
        return True

    def public_key_auth_supported(self):
        return True

    def validate_public_key(self, username, key):
        return self._welcome and key.public_data == self._server.client_key.public_data

    def password_auth_supported(self):
        return self._server.password is not None

    def validate_password(self, username, password):
        return self._welcome and password == self._server.password

    def connection_requested(self, dest_host, dest_port, orig_host, orig_port):
        return dest_host == HOST

    def session_requested(self):
        channel = self._connection.create_server_channel(encoding=None)
        # asyncssh accepts every variable and has no public hook to refuse one.
        channel._process_env_request = lambda packet: self._set_variable(channel, packet)
        return channel, asyncssh.SSHServerProcess(self._server._execute, None, 3, False)

    def _set_variable(self, channel, packet):
        name, value = packet.get_string(), packet.get_string()
        if len(value) > _OPENSSH_PACKET_LIMIT:
            raise asyncssh.ProtocolError("Packet corrupt")
        accepted = any(fnmatchcase(name.decode(), pattern) for pattern in self._server.accept_env)
        if accepted:
            channel._env[name] = value
        return accepted


async def _feed(source, pipe):
    with suppress(OSError, asyncssh.Error):
        while data := await source.read(65536):
            pipe.write(data)
            await pipe.drain()
    pipe.close()


async def _copy(pipe, target):
    while data := await pipe.read(65536):
        with suppress(OSError, asyncssh.Error):  # The script outlives a client that has gone.
            target.write(data)
            await target.drain()
