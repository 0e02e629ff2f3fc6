"""What a lab has on this host, found without asking the lab.

before = host_sysctls()
...
assert inventory(lab_id) == []
assert host_sysctls() == before
"""

import hashlib
import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

SUDO = ["sudo"] if os.geteuid() else []
# These move by themselves, or reading them does something.
_VOLATILE = ("ns_last_pid", "stat_refresh", "perf_event_max_sample_rate", "tcp_fastopen_key")


def inventory(lab):
    """Return a line "KIND detail" for each process, mount, namespace, cgroup, link and folder."""
    root = os.environ.get("KUBELOFT_LAB_ROOT", "/var/lib/kubeloft")
    return json.loads(subprocess.check_output([*SUDO, sys.executable, "-I", __file__, root, lab]))


def host_sysctls():
    """Return every setting that can be changed, except those of a lab's own links."""
    found = {}
    for path in Path("/proc/sys").rglob("*"):
        if path.name in _VOLATILE or path.parent.name.startswith("kl"):
            continue
        with suppress(OSError):
            if path.is_file() and path.stat().st_mode & 0o200:
                found[str(path)] = path.read_bytes()
    return found


def _scan(root, lab):
    folder, cgroup = f"/labs/{lab}/", f"kubeloft-{lab}."
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            for line in (process / "mountinfo").read_text().splitlines():
                if folder in line:
                    kind = "namespace" if " nsfs " in line else "mount"
                    yield f"{kind} {' '.join(line.split()[3:5])}"
            # Every daemon's log is in the lab's folder; dnsmasq moves it to a later descriptor.
            files = " ".join(os.path.realpath(process / f"fd/{n}") for n in range(2, 16))
            if cgroup in (process / "cgroup").read_text() or folder in files:
                yield f"process {process.name} {(process / 'comm').read_text().strip()}"
    for parent, folders, _ in os.walk("/sys/fs/cgroup"):
        yield from (f"cgroup {parent}/{name}" for name in folders if name.startswith(cgroup))
    link = f"kl{hashlib.sha256(lab.encode()).hexdigest()[:8]}"
    yield from (f"link {path.name}" for path in Path("/sys/class/net").glob(f"{link}*"))
    yield from (f"folder {path}" for path in Path(root, "labs").glob(f"{lab}/*"))


if __name__ == "__main__":
    print(json.dumps(sorted(set(_scan(*sys.argv[1:])))))
