"""Squid with logins, on an outside host. Only it resolves mirror.test, to that host's loopback."""

import secrets
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from tests.support import debian

PORT = 3128
PASSWORDS = {"ci": "a@b#c%d \"e'$f\\g:/h", "next": "[%s;&=?"}
_SETTINGS = """
http_port 0.0.0.0:{port}
hosts_file {folder}/hosts
dns_nameservers 127.0.0.1
visible_hostname proxy.test
auth_param basic program /usr/lib/squid/basic_ncsa_auth {folder}/logins
acl known proxy_auth REQUIRED
http_access allow known
http_access deny all
cache deny all
logformat short %un %>Hs %rm %ru
access_log stdio:{folder}/access.log short
cache_log /dev/null
pid_filename none
pinger_enable off
shutdown_lifetime 0 seconds
"""


class Request(NamedTuple):
    user: str
    status: str
    method: str
    target: str


class Squid:
    def __init__(self, host):
        debian.require({"squid": "squid", "openssl": "openssl"})
        self._folder = folder = Path(host.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o777)  # Squid drops its privileges.
        (folder / "hosts").write_text("127.0.0.1 mirror.test\n")
        (folder / "logins").write_text("".join(f"{u}:{_hashed(p)}" for u, p in PASSWORDS.items()))
        (folder / "squid.conf").write_text(_SETTINGS.format(folder=folder, port=PORT))
        host.start(
            PORT, "squid", "-N", "-n", f"t{secrets.token_hex(3)}", "-f", folder / "squid.conf"
        )

    def log(self):
        lines = (self._folder / "access.log").read_text().splitlines()
        return [Request(*line.split()) for line in lines]


def url(address, user):
    return f"http://{user}:{quote(PASSWORDS[user], safe='')}@{address}:{PORT}"


def _hashed(password):
    command = ["openssl", "passwd", "-apr1", "-stdin"]
    return subprocess.run(command, input=password, text=True, capture_output=True).stdout
