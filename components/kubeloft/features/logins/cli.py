"""`kubeloft kubeconfig`."""

import re
import sys
from base64 import b64decode, b64encode
from typing import Annotated

from cryptography import x509
from cyclopts import Parameter

from kubeloft import pki
from kubeloft.cli.live import Live
from kubeloft.cli.project import Stack
from kubeloft.clients.kube import Json, Kube, condition
from kubeloft.errors import KubeloftError
from kubeloft.node.kubeconfig import kubeconfig as config
from kubeloft.node.text import documents
from kubeloft.waiting import NotYet, until

_UNITS = {"m": 60, "h": 3600, "d": 86400}
_SHORTEST, _LONGEST = 600, 30 * 86400  # Kubernetes signs for no less.
# Rights are bound to these already, by Kubernetes, kubeadm or kubeloft.
_RESERVED = r"(system|kubeadm|kubeloft):.*|kubernetes-(super-)?admin|kube-apiserver.*"
_REQUEST = "CertificateSigningRequest"


def kubeconfig(
    *,
    user: str | None = None,
    group: tuple[str, ...] = (),
    lifetime: Annotated[str, Parameter(name="--for")] = "8h",
    oidc: bool = False,
    stack: Stack = None,
) -> None:
    """Print a kubeconfig for a colleague. It has no rights until you bind some to it.

    Parameters
    ----------
    user: The name in its certificate.
    group: A group that it is in. Repeat it for more.
    lifetime: From 10m to 30d. A certificate cannot be revoked before then.
    oidc: Log in through `apiServer.oidc`, with the kubectl plugin oidc-login.
    """
    if oidc == (user is not None) or (oidc and group):
        raise KubeloftError("Give either --user NAME, with any --group, or --oidc.")
    seconds = _seconds(lifetime)
    for name in (*group, *([] if user is None else [user])):
        if not name.isprintable() or name != name.strip() or not 0 < len(name.encode()) <= 64:
            raise KubeloftError(f"{name!r}: a name is one line of up to 64 bytes.")
        if re.fullmatch(_RESERVED, name):
            raise KubeloftError(f"{name}: it is the cluster's own, and has rights; choose another.")
    live = Live.find(stack)
    own = live.config["clusters"][0]
    ca = b64decode(own["cluster"]["certificate-authority-data"]).decode()
    login = _oidc(live) if user is None else _certificate(live.kube, user, group, seconds)
    print(documents(config(own["name"], own["cluster"]["server"], ca, login)), end="")


def _seconds(text: str) -> int:
    parts = re.findall(r"(\d+)([mhd])", text) if re.fullmatch(r"(\d{1,6}[mhd])+", text) else ()
    seconds = sum(int(count) * _UNITS[unit] for count, unit in parts)
    if not _SHORTEST <= seconds <= _LONGEST:
        raise KubeloftError(f"--for {text}: expected a time from 10m to 30d, such as 8h or 1h30m.")
    return seconds


def _oidc(live: Live) -> Json:
    if not (oidc := live.engine.project.plan().given.api_server.oidc):
        raise KubeloftError("--oidc: the stack has no `apiServer.oidc`.")
    flags = [f"--oidc-issuer-url={oidc.issuer_url}", f"--oidc-client-id={oidc.client_id}"]
    scopes = {"email": "email", "preferred_username": "profile", "groups": "groups"}
    claims = (oidc.username_claim, oidc.groups_claim)
    flags += [f"--oidc-extra-scope={scopes[each]}" for each in claims if each in scopes]
    if oidc.ca:
        flags.append(f"--certificate-authority-data={b64encode(oidc.ca.encode()).decode()}")
    plugin = {"command": "kubectl", "args": ["oidc-login", "get-token", *flags]}
    version = {"apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "IfAvailable"}
    return {"exec": version | plugin}


def _certificate(kube: Kube, user: str, groups: tuple[str, ...], seconds: int) -> Json:
    """Through the API, so that the audit log has it, and no CA's key is read."""
    request, key = pki.signing_request(user, groups)
    spec = {
        "request": b64encode(request.encode()).decode(),
        "signerName": "kubernetes.io/kube-apiserver-client",
        "usages": ["digital signature", "client auth"],
        "expirationSeconds": seconds,
    }
    made = kube.create(_REQUEST, {"metadata": {"generateName": "kubeloft-login-"}, "spec": spec})
    assert made is not None
    kube.approve(made, "An administrator ran `kubeloft kubeconfig`.")

    def signed() -> bytes:
        found = kube.get(_REQUEST, made["metadata"]["name"]) or {}
        if failed := condition(found, "Failed"):
            raise KubeloftError(f"The cluster did not sign it: {failed.get('message')}")
        if not (certificate := found.get("status", {}).get("certificate")):
            raise NotYet("it has not signed it")
        return b64decode(certificate)

    cert = until("the controller manager", 60, signed)
    end = x509.load_pem_x509_certificate(cert).not_valid_after_utc
    print(f"{user} can log in until {end:%F %R} UTC.", file=sys.stderr)
    return {"cert": cert.decode(), "key": key}
