"""The API server's authentication and authorization, which probes, nodes and pods rely on."""

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from kubeloft.features.component_files.spec import FOLDERS
from kubeloft.settings import agree, names
from kubeloft.settings.given import Finding, Flags, Setting
from kubeloft.settings.mounts import Component, at

if TYPE_CHECKING:
    from kubeloft.plan import Plan

_MODES = ("ABAC", "AlwaysAllow", "AlwaysDeny", "Node", "RBAC", "Webhook")
_MODE_FILES = {"ABAC": "authorization-policy-file", "Webhook": "authorization-webhook-config-file"}
_PROBES = ("/livez", "/readyz")
_NEEDS_ANONYMOUS = "the kubelet's and the balancer's probes have no credentials, and would get 401"
_NARROW = f"allow {' and '.join(_PROBES)} under `anonymous.conditions`"


def findings(plan: "Plan", component: Component) -> Iterator[Finding]:
    yield from _issuers(plan, component.flags)
    yield from _oidc(plan, component.flags)
    yield from _anonymous(component)
    yield from _authorization(component)


def _named(flags: Flags, name: str) -> Setting | None:
    """An empty file name is as good as none."""
    return flag if (flag := flags.get(name)) and flag.text else None


def _issuers(plan: "Plan", flags: Flags) -> Iterator[Finding]:
    own = f"https://kubernetes.default.svc.{plan.facts.dns_domain}"
    flag = flags.get("service-account-issuer")
    issuers = flag.each if flag else (own,)
    if flag and len(set(issuers)) < len(issuers):
        yield flag.refuse("the API server refuses an issuer that is given twice", "remove one")
    if flag and own not in issuers:
        yield flag.warn(
            f"it drops the default issuer, which voids every pod's token that names {own}",
            "on a running cluster give a list: the new issuer first, then the one in use",
        )
    audiences = flags.get("api-audiences")
    if audiences and audiences.items and not set(issuers) <= set(audiences.items):
        yield audiences.warn(
            "it drops the default audience, the service account issuer, which voids the tokens "
            "that pods hold",
            "add the issuers to the list",
        )


def _oidc(plan: "Plan", flags: Flags) -> Iterator[Finding]:
    oidc = plan.spec.api_server.oidc
    given = {name: flag for name, flag in flags.items() if name.startswith("oidc-")}
    if config := _named(flags, "authentication-config"):
        for key in ["apiServer.oidc"] if oidc else [each.key for each in given.values()]:
            yield config.refuse(
                f"the API server refuses it beside `{key}`", "move the issuer into the file's `jwt`"
            )
    elif oidc:
        keys = {
            "oidc-issuer-url": ("issuerUrl", oidc.issuer_url),
            "oidc-client-id": ("clientId", oidc.client_id),
            "oidc-groups-claim": ("groupsClaim", oidc.groups_claim),
            "oidc-ca-file": ("ca", oidc.ca and f"{FOLDERS['kube-apiserver']}/oidc-ca.crt"),
        }
        if "username_claim" in oidc.model_fields_set:
            keys["oidc-username-claim"] = ("usernameClaim", oidc.username_claim)
        for name, (key, value) in keys.items():
            if value and name in given and agree.differs(given[name], value.rstrip("/")):
                yield given[name].warn(f"it replaces `apiServer.oidc.{key}`", "remove one of them")
    elif given and not (_named(flags, "oidc-issuer-url") and _named(flags, "oidc-client-id")):
        yield next(iter(given.values())).refuse(
            "it needs `oidc-issuer-url` and `oidc-client-id` beside it", "set `apiServer.oidc`"
        )


def _anonymous(component: Component) -> Iterator[Finding]:
    flag = component.flags.get("anonymous-auth")
    file, document = component.document("authentication-config") or (None, None)
    section = at(document, "anonymous")
    if not file or section is None:
        if flag and flag.switch is False:
            yield flag.refuse(_NEEDS_ANONYMOUS, f"in an `authentication-config` file, {_NARROW}")
        return
    if flag:
        yield flag.refuse(f"the API server refuses it beside `anonymous` in `{file.key}`")
    conditions = at(section, "conditions")
    paths = [at(each, "path") for each in conditions] if isinstance(conditions, list) else []
    if not at(section, "enabled") or (paths and any(each not in paths for each in _PROBES)):
        yield file.refuse(_NEEDS_ANONYMOUS, f"set `anonymous.enabled`, and {_NARROW}")


def _authorization(component: Component) -> Iterator[Finding]:
    flags = component.flags
    mode = flags.get("authorization-mode")
    if config := _named(flags, "authorization-config"):
        for name, flag in flags.items():
            if (flag is mode and flag.items) or name.startswith("authorization-webhook-"):
                yield flag.refuse(
                    f"the API server refuses it beside `{config.key}`", "move it into that file"
                )
        file, document = component.document("authorization-config") or (None, None)
        if file and isinstance(listed := at(document, "authorizers"), list):
            yield from _authorizers(file, [at(each, "type") for each in listed])
        return
    modes = mode.items if mode else []
    for kind, name in _MODE_FILES.items():
        if mode and kind in modes and not _named(flags, name):
            yield mode.refuse(f"{kind} needs the flag `{name}`", "add it")
        elif kind not in modes and (file := _named(flags, name)):
            yield file.refuse(f"`authorization-mode` lacks {kind}", f"set it to Node,RBAC,{kind}")
    if not mode or not modes:
        return
    if unknown := [each for each in modes if each not in _MODES]:
        for each in unknown:
            close = names.nearest(each, _MODES)
            way_out = f"did you mean `{close}`?" if close else f"use {', '.join(_MODES)}"
            yield mode.part(each).refuse("there is no such mode", way_out)
    elif "AlwaysAllow" in modes and not _may_set_anonymous(component):
        yield mode.refuse(f"AlwaysAllow turns anonymous access off, and {_NEEDS_ANONYMOUS}")
    else:
        yield from _authorizers(mode, modes)


def _may_set_anonymous(component: Component) -> bool:
    """An authentication file's `anonymous` wins over what the flags imply."""
    if found := component.document("authentication-config"):
        return at(found[1], "anonymous") is not None
    return bool(_named(component.flags, "authentication-config"))


def _authorizers(setting: Setting, kinds: Collection[object]) -> Iterator[Finding]:
    if missing := [each for each in ("Node", "RBAC") if each not in kinds]:
        yield setting.judge(
            not any(each in kinds for each in ("RBAC", "ABAC", "AlwaysAllow", "Webhook")),
            f"it drops {' and '.join(missing)}, by which kubelets and controllers get their rights",
            "list Node and RBAC too",
        )
