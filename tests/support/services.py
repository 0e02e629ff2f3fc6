"""An apt repository, an OpenID Connect issuer and a DNS server, on a lab's `Outside` host."""

import hashlib
import json
import subprocess
import sys
import time
from base64 import urlsafe_b64encode
from pathlib import Path

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from kubeloft.offline.packages import go, recipes
from kubeloft.versions.minors import MINORS

_STATIC = (sys.executable, "-P", Path(__file__).with_name("static.py"))


class Apt:
    def __init__(self, outside):
        self.folder, self.entries = outside.stack.folder / "apt", {}
        self.folder.mkdir()
        outside.start(8000, *_STATIC, self.folder, 8000)
        self.source = f"deb [trusted=yes] http://{outside.address}:8000/ ./\n"

    def publish(self, name, version, script="true"):
        """In place of the package's earlier version. `script` runs once it is installed."""
        tree, file = self.folder / f"{name}-{version}", self.folder / f"{name}_{version}.deb"
        (tree / "DEBIAN").mkdir(parents=True)
        control = f"Package: {name}\nVersion: {version}\nArchitecture: all\n"
        control += "Maintainer: tests <tests@example.org>\nDescription: a test\n"
        (tree / "DEBIAN/control").write_text(control)
        (tree / "DEBIAN/postinst").write_text(f"#!/bin/sh\n{script}\n")
        (tree / "DEBIAN/postinst").chmod(0o755)
        subprocess.run(["dpkg-deb", "--build", tree, file], check=True, capture_output=True)
        data = file.read_bytes()
        found = f"Filename: ./{file.name}\nSize: {len(data)}\n"
        self.entries[name] = f"{control}{found}SHA256: {hashlib.sha256(data).hexdigest()}\n"
        (self.folder / "Packages").write_text("\n".join(self.entries.values()))


class Issuer:
    def __init__(self, outside):
        self.url, self.key = (
            f"https://{outside.address}:8443",
            rsa.generate_private_key(65537, 2048),
        )
        folder, (pem, self.ca) = (
            outside.stack.folder / "issuer",
            outside.certificate(outside.address),
        )
        (folder / ".well-known").mkdir(parents=True)
        discovery = {"issuer": self.url, "jwks_uri": f"{self.url}/keys"}
        (folder / ".well-known/openid-configuration").write_text(json.dumps(discovery))
        modulus = _encoded(self.key.public_key().public_numbers().n.to_bytes(256))
        key = {"kty": "RSA", "alg": "RS256", "use": "sig", "n": modulus, "e": "AQAB"}
        (folder / "keys").write_text(json.dumps({"keys": [key]}))
        outside.start(8443, *_STATIC, folder, 8443, pem)

    def token(self, **claims):
        claims = {"iss": self.url, "exp": int(time.time()) + 3600} | claims
        text = ".".join(_encoded(json.dumps(each).encode()) for each in ({"alg": "RS256"}, claims))
        return (
            f"{text}.{_encoded(self.key.sign(text.encode(), padding.PKCS1v15(), hashes.SHA256()))}"
        )


def sink(outside):
    """Return a URL, and the file that gets all that is posted to it."""
    file = outside.stack.folder / "sink/events"
    file.parent.mkdir()
    file.touch()
    outside.start(8001, *_STATIC, file.parent, 8001)
    return f"http://{outside.address}:8001/events", file


def dns(outside, port, hosts):
    """Answer with the address of each name in `hosts`."""
    entries = "".join(f"{address} {name}\n" for name, address in hosts.items())
    corefile = outside.stack.folder / "Corefile"
    corefile.write_text(f".:{port} {{\nhosts /dev/null {{\n{entries}}}\n}}\n")
    outside.start(
        port, go.build(recipes.coredns(MINORS[34].coredns)) / "coredns", "-conf", corefile
    )


def _encoded(data):
    return urlsafe_b64encode(data).decode().rstrip("=")
