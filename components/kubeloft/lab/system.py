"""Commands, locks and files as the lab needs them: as root, and safe against a kill."""

import fcntl
import os
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from kubeloft.errors import KubeloftError

# Id 0 in a machine is this on the host: above what systemd-nspawn and /etc/subuid hand out.
ROOT_ID = 0x70000000
ID_COUNT = 65536
# The caller's environment holds the stack's passphrase, so no child gets any of it.
ENVIRONMENT = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}


def root() -> Path:
    return Path(os.environ.get("KUBELOFT_LAB_ROOT") or "/var/lib/kubeloft").absolute()


def area(name: str) -> Path:
    """Return a top folder, which only root and the machines' root can enter."""
    folder = root() / name
    if not root().exists():
        make_folder(root())
    if not folder.exists() or folder.stat().st_gid != ROOT_ID:
        make_folder(folder, 0o710)
        os.chown(folder, 0, ROOT_ID)
    return folder


def make_folder(path: Path, mode: int = 0o755, owner: int = 0) -> Path:
    path.mkdir(parents=True, exist_ok=True)
    path.chmod(mode)
    os.chown(path, owner, owner)
    return path


def write(path: Path, text: str, mode: int = 0o644, owner: int = 0) -> None:
    """Replace a file whole."""
    partial = path.with_name(f".{path.name}.partial")
    partial.touch(0o600)
    partial.write_text(text)
    os.chown(partial, owner, owner)
    partial.chmod(mode)
    partial.replace(path)


def run(
    *command: str | Path, stdin: str = "", check: bool = True, env: Mapping[str, str] | None = None
) -> str:
    try:
        done = subprocess.run(
            command,
            input=stdin,
            capture_output=True,
            text=True,
            env={**ENVIRONMENT, **(env or {})},
            cwd="/",
            umask=0o022,
            check=False,
        )
    except FileNotFoundError:
        raise KubeloftError(
            f"The local platform needs '{command[0]}'; `kubeloft doctor` says how to get it."
        ) from None
    if check and done.returncode:
        words = " ".join(map(str, command))
        raise KubeloftError(f"`{words[:300]}` failed: {done.stderr.strip()[-1500:]}")
    return done.stdout


def remove(path: Path) -> None:
    run("rm", "-rf", "--one-file-system", "--", path)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a folder's lock. Locking the folder itself leaves no lock file to clean up."""
    while True:
        if not folder.exists():
            make_folder(folder)
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            # The previous holder may have removed it.
            if folder.exists() and os.path.samestat(os.fstat(descriptor), folder.stat()):
                yield
                return
        finally:
            os.close(descriptor)


def wait(done: Callable[[], object], what: str, seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not done():
        if time.monotonic() > deadline:
            raise KubeloftError(f"Waited {seconds:g} s in vain for {what}.")
        time.sleep(0.03)
