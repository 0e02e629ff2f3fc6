"""Debian packages that tests need."""

import os
import shutil
import subprocess


def require(programs):
    """`programs` maps a program to the package that holds it. Starts none of their services."""
    if missing := sorted({name for program, name in programs.items() if not shutil.which(program)}):
        sudo = ["sudo"] if os.geteuid() else []
        quiet = ["DEBIAN_FRONTEND=noninteractive", "SYSTEMD_OFFLINE=1", "RUNLEVEL=1"]
        apt = [*sudo, "env", *quiet, "apt-get", "-oDPkg::Lock::Timeout=300"]
        subprocess.run([*apt, "update"], capture_output=True)
        subprocess.run([*apt, "install", "--yes", "--no-install-recommends", *missing], check=True)
