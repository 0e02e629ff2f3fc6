"""A small Debian disk that boots as a cloud's image does, built once and cached."""

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

from kubeloft import lab
from kubeloft.lab import base, host
from kubeloft.toolchain.cache import cached
from tests.support.leftovers import SUDO

LAB_ROOT = "/srv/lab"  # In the guest, where the lab finds its base tree ready.
_HOST_PACKAGES = {"qemu-system-x86_64": "qemu-system-x86", "qemu-img": "qemu-utils"}
_GATEWAYS_OWN = ("haproxy", "dnsmasq-base", "openvpn")
# The guest has no way out, so it holds what a lab machine holds, and what the lab itself needs.
_PACKAGES = [
    *(each for each in base.PACKAGES.split(",") if each not in _GATEWAYS_OWN),
    *("linux-image-cloud-amd64", "initramfs-tools", "zstd", "udev", "cloud-init"),
    *("systemd-resolved", "libpam-systemd", "python3", "runc"),
]
_BUILD = f"""
out=$1 base=$2 owner=$3 tree=$1/tree
shift 3
trap 'rm -rf --one-file-system "$tree"' EXIT
unshare --mount mmdebstrap "$@" "$tree"
cd "$tree"
rm -f etc/ssh/ssh_host_* etc/hostname var/lib/dbus/machine-id
: >etc/machine-id
ln -sf ../run/systemd/resolve/stub-resolv.conf etc/resolv.conf
printf '%s\\n' '/dev/vda / ext4 defaults 0 0' 'LABEL=swap none swap sw 0 0' >etc/fstab
printf '%s\\n' 'datasource_list: [NoCloud]' 'system_info: {{network: {{renderers: [networkd]}}}}' \\
  >etc/cloud/cloud.cfg.d/99-test.cfg
systemctl --root=. --quiet enable systemd-networkd systemd-resolved
rm -f etc/systemd/system/timers.target.wants/*
mkdir -p .{LAB_ROOT}/base
cp -a "$base" .{LAB_ROOT}/base/
cp boot/vmlinuz-* "$out/kernel"
cp boot/initrd.img-* "$out/initrd"
mkfs.ext4 -q -E lazy_itable_init=0 -d . "$out/root.raw" 12G
truncate -s 128M "$out/swap.raw"
mkswap -q -L swap "$out/swap.raw" 2>/dev/null
chown "$owner" "$out"/kernel "$out"/initrd "$out"/*.raw
"""


def ensure():
    """Return the folder with `kernel`, `initrd`, `root.raw` and `swap.raw`."""
    host.ensure()
    if missing := [name for program, name in _HOST_PACKAGES.items() if not shutil.which(program)]:
        _as_root("apt-get", "update")
        _as_root("apt-get", "install", "--yes", "--no-install-recommends", *missing)
    tree = lab.call("base", {})["path"]
    options = [each for each in base.OPTIONS if not each.startswith("--include=")]
    options += ["--arch=amd64", f"--include={','.join(_PACKAGES)}", base.SUITE]
    recipe = hashlib.sha256(repr((options, _BUILD, Path(tree).name)).encode()).hexdigest()[:12]
    owner = f"{os.getuid()}:{os.getgid()}"
    return cached(
        f"tests/vm-{recipe}",
        lambda folder: _as_root("sh", "-ec", _BUILD, "sh", folder, tree, owner, *options),
    )


def _as_root(*command):
    done = subprocess.run([*SUDO, *command], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
