"""Kubeconfig files. Every local step imports this, so it keeps clear of pydantic."""

from base64 import b64encode
from collections.abc import Mapping
from typing import Any


def kubeconfig(name: str, url: str, ca: str, user: Mapping[str, Any]) -> dict[str, Any]:
    """`user` holds a `token`, an `exec`, or a `cert` and its `key`."""

    def data(pem: str) -> str:
        return b64encode(pem.encode()).decode()

    if "cert" in user:
        user = {"client-certificate-data": data(user["cert"]), "client-key-data": data(user["key"])}
    cluster = {"server": url, "certificate-authority-data": data(ca)}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": dict(user)}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "current-context": name,
    }
