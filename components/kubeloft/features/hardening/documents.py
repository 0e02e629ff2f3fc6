"""The configuration files that hardening gives a component, or adds to where the user has one."""

import posixpath
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import yaml
from pydantic import SecretStr

from kubeloft.features.component_files.spec import FOLDERS
from kubeloft.model import revealed
from kubeloft.spec.components import OidcSpec, StaticPodSpec

Json = dict[str, Any]
C = TypeVar("C", bound=StaticPodSpec)
HEALTH_PATHS = ("/healthz", "/livez", "/readyz")


class Document(NamedTuple):
    """A file that a flag names."""

    key: str
    flag: str
    folder: str
    name: str  # Hardening's, for when the user has none.
    listed: str  # The field that hardening adds an item to.

    def given(self, component: StaticPodSpec) -> str | None:
        """The name under `files` of the user's, if the flag names one there."""
        folder, name = posixpath.split(posixpath.normpath(component.flag(self.flag) or ""))
        return name if folder == self.folder and name in component.files else None

    def read(self, component: StaticPodSpec) -> Json | None:
        """The user's, or None if there is none that hardening can add to."""
        if not (name := self.given(component)):
            return None
        try:
            found = next(yaml.safe_load_all(revealed(component.files[name])), None)
        except (yaml.YAMLError, RecursionError, ValueError):
            return None
        items = (found.get(self.listed) or []) if isinstance(found, dict) else None
        return found if isinstance(items, list) and all(type(i) is dict for i in items) else None

    def amended(self, component: C, amend: Callable[[Json], Json]) -> C:
        """Unchanged if the user's cannot be read, which `checks` refuses."""
        own = self.read(component) if component.flag(self.flag) else {}
        if own is None:
            return component
        name, text = self.given(component) or self.name, yaml.safe_dump(amend(own))
        secret = isinstance(component.files.get(name), SecretStr)
        files = component.files | {name: SecretStr(text) if secret else text}
        flags = component.extra_args | {self.flag: f"{self.folder}/{name}"}
        return component.model_copy(update={"files": files, "extra_args": flags})


_API = FOLDERS["kube-apiserver"]
AUTHENTICATION = Document(
    "apiServer", "authentication-config", _API, "hardening-authentication.yaml", "jwt"
)
ADMISSION = Document(
    "apiServer", "admission-control-config-file", _API, "hardening-admission.yaml", "plugins"
)
SCHEDULER = Document("scheduler", "config", FOLDERS["kube-scheduler"], "", "")


def authentication(own: Json, oidc: OidcSpec | None) -> Json:
    # Kubernetes 1.33 has no v1 of it.
    head = {"apiVersion": "apiserver.config.k8s.io/v1beta1", "kind": "AuthenticationConfiguration"}
    health = {"enabled": True, "conditions": [{"path": each} for each in HEALTH_PATHS]}
    issuers = {"jwt": [*(own.get("jwt") or ()), _issuer(oidc)]} if oidc else {}
    return head | own | issuers | {"anonymous": own.get("anonymous") or health}


def admission(own: Json, exempt: list[str]) -> Json:
    plugins = own.get("plugins") or []
    if any(each.get("name") == "PodSecurity" for each in plugins):
        return own
    default = {
        "apiVersion": "pod-security.admission.config.k8s.io/v1",
        "kind": "PodSecurityConfiguration",
        # `enforce` judges only pods. `warn` tells the author of a Deployment at once.
        "defaults": {"enforce": "baseline", "warn": "baseline"},
        "exemptions": {"namespaces": exempt},
    }
    head = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration"}
    return head | own | {"plugins": [*plugins, {"name": "PodSecurity", "configuration": default}]}


def _issuer(oidc: OidcSpec) -> Json:
    """What the `oidc-*` flags mean. The API server refuses them beside the file."""
    issuer: Json = {"url": oidc.issuer_url, "audiences": [oidc.client_id]}
    if oidc.ca:
        issuer["certificateAuthority"] = oidc.ca
    prefix = "" if oidc.prefix == "-" else oidc.prefix  # The flags read "-" so for users alone.
    claims = {"username": {"claim": oidc.username_claim, "prefix": prefix}}
    if oidc.groups_claim:
        claims["groups"] = {"claim": oidc.groups_claim, "prefix": oidc.prefix}
    return {"issuer": issuer, "claimMappings": claims}
