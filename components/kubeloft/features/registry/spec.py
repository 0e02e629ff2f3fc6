"""The in-cluster image registry: a server beside its disk, and a proxy on every node.

A node's proxy only passes bytes. The server's gate ends TLS, and lets nodes read by their
certificate and anyone read or write by the login. Behind it, one copy of CNCF distribution reads
and another writes, so that collecting garbage stops pushes and no pull.
"""

import json
from collections.abc import Iterable, Sequence
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from pydantic import Field

from kubeloft.cni.compatibility import Build
from kubeloft.cni.objects import NAMESPACE, Container, Json, Mount, daemon_set, namespaced, secret
from kubeloft.model import Line, Release, Whole
from kubeloft.needs import Facts, FromPki, Needs, Object, Part

if TYPE_CHECKING:
    from kubeloft.pki import Pki

NAME, PROXY, USER = "registry", "registry-proxy", "push"
PORT = 5000
ADDRESS = f"localhost:{PORT}"
NODE_CLIENT = "kubeloft:registry-node"
LINK = "/var/lib/kubeloft/registry"  # On the disk's node. It dangles whenever the disk is away.
SCRIPT = "/etc/registry/registry.sh"
OWNER = 65532
HOST_PATH = "/var/lib/kubeloft-registry"  # Where the platform gives no disk.
_BACKENDS = {"reader": 5001, "writer": 5002}
_GLOBAL = ("global", "maxconn 2000", "nbthread 2", "hard-stop-after 3s")
_DEFAULTS = ("defaults", "timeout connect 5s", "timeout client 15m", "timeout server 15m")
_CONFINED = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "readOnlyRootFilesystem": True,
    "runAsUser": OWNER,
    "runAsGroup": OWNER,
    "runAsNonRoot": True,
}
_SMALL = {"cpu": "10m", "memory": "32Mi"}


class Registry(Part):
    size_gb: Whole = Field(default=50, ge=1, le=16384, description="The disk's size.")
    node: Line | None = Field(
        default=None,
        description="The node that holds the disk, as `<pool>-<key>`. Default: the first worker.",
    )
    login: Whole = Field(default=1, ge=1, description="Raise it to change the push password.")
    allow_data_loss: bool = Field(
        default=False, description="Let an edit drop or shrink the disk, and so delete its images."
    )
    keep_disk: bool = Field(default=False, description="Leave the disk in place at `destroy`.")
    version: Release = Field(default="2.8.3", description="Of CNCF distribution's image.")
    haproxy_version: Build = Field(
        default="3.0.11-alpine", description="The tag of HAProxy's image, for the proxies."
    )

    @property
    def image(self) -> str:
        return f"docker.io/library/registry:{self.version}"

    @property
    def haproxy_image(self) -> str:
        return f"docker.io/library/haproxy:{self.haproxy_version}"

    def needs(self, facts: Facts) -> Needs:
        return Needs(images=(self.haproxy_image,), other_images=(self.image,))

    def warnings(self, facts: Facts) -> Iterable[str]:
        if facts.fabric.persistent_disks and not facts.fabric.reuses_machines:
            return ()
        return [
            f"registry: {facts.platform} has no disk that moves between machines, so the images "
            "stay on one node and are lost with it; back them up, or be ready to push them again"
        ]

    def objects(self, facts: Facts) -> Sequence[Object]:
        """All but the server, which must know its node."""
        keys = {
            "ca.crt": FromPki(lambda pki: pki.bundle),
            "server.pem": FromPki(lambda pki: _server_pem(pki, facts)),
            "username": USER,
            "password": FromPki(self._password),
        }
        spec = {"selector": {"app": NAME}, "ports": [{"name": "https", "port": PORT}]}
        service = namespaced("v1", "Service", NAME, spec=spec)
        probe = _probe(host="127.0.0.1")
        proxy = _haproxy("proxy", self.haproxy_image, _proxy_settings(), [], {}, probe)
        return [secret(NAME, keys), service, _daemon_set(PROXY, [proxy])]

    def server(self, facts: Facts, node: Any) -> Object:
        """A DaemonSet, so that it serves the pods that a drain of its own node moves elsewhere."""
        keys = Mount("keys", "/etc/keys", {"secret": {"secretName": NAME}}, read_only=True)
        password = {"PASSWORD": {"secretKeyRef": {"name": NAME, "key": "password"}}}
        gate = _haproxy(
            "gate", self.haproxy_image, _gate_settings(facts), [keys], password, _probe()
        )
        holder = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
        required = {
            "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [holder]}
        }
        made = _daemon_set(
            NAME,
            [_distribution("writer", self.image), _distribution("reader", self.image), gate],
            hostNetwork=False,
            affinity={"nodeAffinity": required},
            enableServiceLinks=False,  # Distribution takes every REGISTRY_* variable for a setting.
        )
        # The gate reads its keys only as it starts.
        made["spec"]["template"]["metadata"]["annotations"]["kubeloft.io/keys"] = FromPki(
            lambda pki: pki.derive(
                _server_pem(pki, facts) + self._password(pki) + str(pki.stage or "")
            ).hex()[:12]
        )
        return made

    def _password(self, pki: "Pki") -> str:
        return pki.derive(f"registry login {self.login}").hex()[:40]


def _server_pem(pki: "Pki", facts: Facts) -> str:
    service = f"{NAME}.{NAMESPACE}.svc"
    hosts = ("localhost", "127.0.0.1", service, f"{service}.{facts.dns_domain}")
    pair = pki.certificate("kubeloft:registry", hosts)
    return pair.cert + pair.key


def _daemon_set(name: str, containers: Sequence[Container], **pod: Any) -> Json:
    made = daemon_set(name, containers, automountServiceAccountToken=False, **pod)
    del made["spec"]["template"]["spec"]["serviceAccountName"]
    return made


def _probe(**more: str) -> Json:
    return {"readinessProbe": {"tcpSocket": {"port": PORT, **more}, "periodSeconds": 2}}


def _haproxy(
    name: str, image: str, settings: Sequence[str], mounts: Sequence[Mount], env: Json, more: Json
) -> Container:
    text = "".join(f"{line}\n" for line in (*_GLOBAL, *_DEFAULTS, *settings))
    own = Mount.files(name, "/etc/haproxy", {"haproxy.cfg": text})
    command = ["haproxy", "-W", "-db", "-f", f"{own.path}/haproxy.cfg"]
    return Container(name, image, command, env, [own, *mounts], _CONFINED, _SMALL, more)


def _proxy_settings() -> list[str]:
    # The kubelet's variable for the Service, so that no pull depends on the cluster's DNS.
    target = f'"${{{NAME.upper()}_SERVICE_HOST}}:{PORT}"'
    return ["listen registry", "mode tcp", f"bind 127.0.0.1:{PORT}", f"server registry {target}"]


def _gate_settings(facts: Facts) -> list[str]:
    tls = "ssl crt /etc/keys/server.pem ca-file /etc/keys/ca.crt verify optional alpn http/1.1"
    binds = {4: f"bind :{PORT} {tls}", 6: f"bind :::{PORT} v6only {tls}"}
    busy = {"code": "UNAVAILABLE", "message": "it is starting, or collecting garbage"}
    return [
        "mode http",
        "option dontlognull",
        "userlist pushers",
        f'user {USER} insecure-password "${{PASSWORD}}"',
        "frontend gate",
        *(binds[each.version] for each in facts.pods),
        "log stdout format raw daemon",
        "option httplog",
        f"acl node ssl_c_s_dn(cn) -m str {NODE_CLIENT}",
        "acl reads method GET HEAD",
        "http-request allow if node reads",
        "http-request auth realm registry unless { http_auth(pushers) }",
        "use_backend reader if reads",
        "default_backend writer",
        *(
            line
            for name, port in _BACKENDS.items()
            for line in (
                f"backend {name}",
                "http-error status 503 content-type application/json "
                f"string '{json.dumps({'errors': [busy]})}'",
                f"server {name} 127.0.0.1:{port}",
            )
        ),
    ]


def _distribution(role: str, image: str) -> Container:
    texts = {f"{each}.yml": json.dumps(_distribution_settings(each)) for each in _BACKENDS}
    texts["registry.sh"] = files("kubeloft").joinpath("features/registry/registry.sh").read_text()
    settings = Mount.files("settings", "/etc/registry", texts)
    writes = role == "writer"
    images = Mount.host("images", LINK, "Directory", at="/var/lib/registry", read_only=not writes)
    scratch = Mount("scratch", "/run/registry", {"emptyDir": {"medium": "Memory"}})
    return Container(
        f"{NAME}-{role}",
        image,
        ["sh", SCRIPT, "write"] if writes else ["registry", "serve", f"{settings.path}/reader.yml"],
        mounts=[settings, images, scratch],
        security=_CONFINED,
        requests=_SMALL,
    )


def _distribution_settings(role: str) -> Json:
    """With no cache, so that each copy sees at once what the other did."""
    storage: Json = {"filesystem": {"rootdirectory": "/var/lib/registry"}}
    if role == "writer":
        storage["delete"] = {"enabled": True}
    else:
        storage["maintenance"] = {"uploadpurging": {"enabled": False}}
    return {
        "version": "0.1",
        "log": {"level": "warn", "accesslog": {"disabled": True}},
        "storage": storage,
        "http": {"addr": f"127.0.0.1:{_BACKENDS[role]}", "relativeurls": True},
    }
