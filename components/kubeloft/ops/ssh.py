"""Commands on a machine, over SSH with a pinned host key."""

import asyncio
import shlex
import warnings
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from kubeloft.errors import KubeloftError

with warnings.catch_warnings(action="ignore"):  # It warns of ciphers that it merely offers.
    import asyncssh

Connection = Mapping[str, Any]
"""`infra.Login.connection()`, with its outputs resolved."""


class Unreachable(KubeloftError):
    """No session could be had, or it broke."""


@asynccontextmanager
async def connect(to: Connection) -> AsyncIterator[asyncssh.SSHClientConnection]:
    async with AsyncExitStack() as stack:
        tunnel = await stack.enter_async_context(connect(to["proxy"])) if "proxy" in to else None
        try:
            yield await stack.enter_async_context(
                asyncssh.connect(
                    to["host"],
                    int(to["port"]),
                    username=to["user"],
                    client_keys=[asyncssh.import_private_key(to["privateKey"])],
                    known_hosts=([asyncssh.import_public_key(to["hostKey"])], [], []),
                    tunnel=tunnel,
                    config=None,
                    agent_path=None,
                    connect_timeout=15,
                    keepalive_interval=5,
                    keepalive_count_max=11,  # sshd is silent while PAM opens a slow session.
                )
            )
        except (OSError, asyncssh.Error) as error:
            cause = str(error) or "no answer"
            raise Unreachable(f"SSH to {to['user']}@{to['host']} failed: {cause}") from None


async def run_async(to: Connection, script: str, stdin: str = "", seconds: float = 60) -> str:
    """Run `script` with bash as root, and return what it printed on both streams."""
    sudo = "" if to["user"] == "root" else "sudo -n "
    command = f"{sudo}bash -c {shlex.quote(script)} 2>&1"
    try:
        async with asyncio.timeout(seconds), connect(to) as session:
            done = await session.run(command, input=stdin or "\n", errors="replace")
    except TimeoutError:
        raise Unreachable(f"{to['host']} did not finish a command in {seconds:.0f} s") from None
    if done.exit_status is None:
        raise Unreachable(f"the SSH session with {to['host']} broke")
    if done.exit_status:
        raise KubeloftError(str(done.stdout).strip() or f"a command failed on {to['host']}")
    return str(done.stdout)


def run(to: Connection, script: str, stdin: str = "", seconds: float = 60) -> str:
    return asyncio.run(run_async(to, script, stdin, seconds))
