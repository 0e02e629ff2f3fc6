"""The first login to a cloud's machine, and the change of its keys.

User data can be read from the metadata service, so the host key in it vouches for the first
connection only. That connection installs a second key, and every other step accepts no other.
"""

import asyncio
import os
import shlex
from collections.abc import Sequence
from contextlib import AsyncExitStack

from kubeloft import sshkeys, waiting
from kubeloft.clients import ssh
from kubeloft.clients.ssh import asyncssh  # type: ignore[attr-defined]  # Imported there, quietly.
from kubeloft.errors import KubeloftError
from kubeloft.platforms.cloud import userdata
from kubeloft.platforms.cloud.requests import Reach

FIRST_SECONDS = 900
AGAIN_SECONDS = 120

_STRICT = "set -euo pipefail\numask 077\n"
# Past its limit of five starts in 10 s, systemd would leave sshd stopped. Hence the reset.
_NEW_HOST_KEY = f"""\
cat >{userdata.HOST_KEY}.new
ssh-keygen -y -f {userdata.HOST_KEY}.new >/dev/null
sync {userdata.HOST_KEY}.new
mv {userdata.HOST_KEY}.new {userdata.HOST_KEY}
systemctl reset-failed ssh.service || true
systemctl try-restart ssh.service
"""


def first(request: Reach) -> str | None:
    """Replace the boot host key. Either key is trusted, since a killed run may have done so."""
    seed, machine = request["seed"], request["machine"]
    trusted = [sshkeys.public(seed, each(machine)) for each in (host_purpose, boot_purpose)]
    return _change(request, [seed], trusted, FIRST_SECONDS)


def again(request: Reach) -> str | None:
    """Change the keys. The boot host key is not trusted: by now, anything may have read it."""
    # Nor is a seed from before the one that the last run gave this machine: it may have leaked.
    had = int(os.environ.get("PULUMI_COMMAND_STDOUT") or 1)
    seeds = [request["seed"], *request.get("earlier", ())[had - 1 :]]
    trusted = [sshkeys.public(each, host_purpose(request["machine"])) for each in seeds]
    return _change(request, seeds, trusted, AGAIN_SECONDS)


def boot_purpose(machine: str) -> str:
    return f"boot host {machine}"


def host_purpose(machine: str) -> str:
    return f"host {machine}"


def _authorize(request: Reach) -> str:
    key = sshkeys.public(request["seed"], f"login {request['generation']}")
    return userdata.authorize(key) + "\n"


def _change(request: Reach, seeds: list[str], trusted: list[str], seconds: int) -> str | None:
    """The first of `trusted` is to be the host key. Return the seed's number, unless it is 1."""
    script, stdin = _STRICT + _authorize(request), ""
    if trusted[1:]:
        script = _STRICT + _NEW_HOST_KEY + _authorize(request)
        stdin = sshkeys.private(request["seed"], host_purpose(request["machine"]))
    generations = range(request["generation"], 0, -1)
    logins = [sshkeys.private(seed, f"login {n}") for n in generations for seed in seeds]
    what = f"SSH to {request['machine']} at {request['host']}"
    waiting.until(
        what,
        seconds,
        lambda: asyncio.run(_run(request, trusted, logins, script, stdin)),
        tolerate=(ssh.Unreachable,),
    )
    waiting.until(
        f"{what} with its new keys",
        AGAIN_SECONDS,
        lambda: asyncio.run(_run(request, trusted[:1], logins[:1], "true", "")),
        tolerate=(ssh.Unreachable,),
    )
    return str(len(request["earlier"]) + 1) if "earlier" in request else None


async def _run(
    request: Reach, trusted: list[str], logins: Sequence[str], script: str, stdin: str
) -> None:
    try:
        async with asyncio.timeout(180), AsyncExitStack() as stack:
            proxy = request.get("proxy")
            tunnel = await stack.enter_async_context(ssh.connect(proxy)) if proxy else None
            session = await _log_in(request, trusted, logins, tunnel)
            async with session:
                command = f"sudo -n bash -c {shlex.quote(script)} 2>&1"
                done = await session.run(command, input=stdin or "\n", errors="replace")
    except TimeoutError:
        raise ssh.Unreachable("the machine did not finish a command") from None
    except (OSError, asyncssh.Error) as error:
        raise ssh.Unreachable(f"the session broke: {error}") from None
    if done.exit_status is None:
        raise ssh.Unreachable("the session broke")
    if done.exit_status:
        raise KubeloftError(
            f"could not change the SSH keys of {request['machine']}: {str(done.stdout).strip()}"
        )


async def _log_in(
    request: Reach,
    trusted: list[str],
    logins: Sequence[str],
    tunnel: asyncssh.SSHClientConnection | None,
) -> asyncssh.SSHClientConnection:
    try:
        return await ssh.log_in(
            request["host"],
            int(request["port"]),
            logins,
            trusted,
            username=userdata.USER,
            tunnel=tunnel,
            preferred_auth="publickey",
            connect_timeout=30,
            keepalive_interval=10,
        )
    except asyncssh.PermissionDenied:
        raise ssh.Unreachable(
            f"it takes no login key up to platform.sshKey: {request['generation']}; "
            "if that number was higher before, raise it again"
        ) from None
    except (asyncssh.HostKeyNotVerifiable, asyncssh.KeyExchangeFailed):
        raise ssh.Unreachable(
            "it shows a host key that kubeloft did not give it; check that its image runs "
            "cloud-init and reads /etc/ssh/sshd_config.d, or raise the node's `generation`"
        ) from None
    except (OSError, asyncssh.Error) as error:
        raise ssh.Unreachable(
            f"{str(error) or 'no answer'}; check that it runs, and that "
            "network.adminAccess holds your address"
        ) from None
