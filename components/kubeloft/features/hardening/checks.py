"""The user's settings that `hardening: cis` cannot stand beside, or that cost it a check."""

from collections.abc import Iterator
from typing import Any

from kubeloft.features.hardening.documents import ADMISSION, AUTHENTICATION, SCHEDULER, Document
from kubeloft.features.hardening.layer import privileged_namespaces
from kubeloft.plan import nodes
from kubeloft.spec.cluster import ClusterSpec
from kubeloft.spec.components import ComponentSpec, StaticPodSpec

_KEY = "`hardening: cis`"
_EITHER = "remove one of them"
_VERIFIES = f"{_KEY} has the API server refuse a kubelet with no certificate from the cluster's CA"
_SERVING_GATE = "RotateKubeletServerCertificate"
_FILE_GATES = ("AnonymousAuthConfigurableEndpoints", "StructuredAuthenticationConfiguration")
_OFF = ("0", "f", "false")


def problems(spec: ClusterSpec) -> Iterator[str]:
    """`spec` is as the user wrote it."""
    if spec.hardening == "none":
        return
    yield from _document(AUTHENTICATION, spec.api_server)
    yield from _document(ADMISSION, spec.api_server)
    yield from _document(SCHEDULER, spec.scheduler)
    yield from _authentication(spec)
    yield from _pod_security(spec)
    yield from _kubelets(spec)
    for gate in (_SERVING_GATE, *_FILE_GATES):
        if spec.feature_gates.get(gate) is False:
            yield f"featureGates.{gate}: false: {_KEY} needs it; {_EITHER}"
        if gate in _FILE_GATES and _turns_off(spec.api_server, gate):
            yield f"apiServer.extraArgs.feature-gates: {_KEY} needs {gate}; {_EITHER}"


def warnings(spec: ClusterSpec) -> Iterator[str]:
    if spec.hardening == "none":
        return
    fails = f"in spite of {_KEY}; `kubeloft audit` fails until you remove it"
    if spec.monitoring:
        yield f"monitoring: true opens the ports of checks 1.3.7, 1.4.2 and 4.3.1 {fails}"
    if spec.control_plane.admin_group:
        yield f"controlPlane.adminGroup: it shares the file of checks 1.1.13 and 1.1.14 {fails}"


def _document(document: Document, component: StaticPodSpec) -> Iterator[str]:
    key, flag = document.key, document.flag
    if not component.flag(flag):
        if document.name in component.files:
            yield f"{key}.files.{document.name}: {_KEY} writes a file there; use another name"
    elif not (name := document.given(component)):
        yield (
            f"{key}.extraArgs.{flag}: {_KEY} adds to that file, which is not under `{key}.files`; "
            f"put it there, and name it as {document.folder}/NAME"
        )
    elif document.read(component) is None:
        yield f"{key}.files.{name}: {_KEY} adds to it, and it is no file for `{flag}`; correct it"


def _authentication(spec: ClusterSpec) -> Iterator[str]:
    server = spec.api_server
    for flag in server.extra_args:
        cause = f"the API server refuses it beside the authentication file of {_KEY}"
        if flag == "anonymous-auth":
            yield f"apiServer.extraArgs.{flag}: {cause}; {_EITHER}"
        elif flag.startswith("oidc-"):
            way_out = "use `apiServer.oidc`, or `jwt` in an `authentication-config` file"
            yield f"apiServer.extraArgs.{flag}: {cause}; {way_out}"
    own, key = AUTHENTICATION.read(server) or {}, f"apiServer.files.{AUTHENTICATION.given(server)}"
    if _at(own, "anonymous", "enabled") and not _at(own, "anonymous", "conditions"):
        yield (
            f"{key}: it allows anonymous requests for every path, and {_KEY} for the health paths; "
            "remove `anonymous`, or list its `conditions`"
        )
    issuers = [_at(each, "issuer", "url") for each in own.get("jwt") or ()]
    if server.oidc and server.oidc.issuer_url in issuers:
        yield f"{key}: {_KEY} adds `apiServer.oidc` to it, and it has that issuer; {_EITHER}"


def _pod_security(spec: ClusterSpec) -> Iterator[str]:
    server = spec.api_server
    if "PodSecurity" in _items(server, "disable-admission-plugins"):
        yield f"apiServer.extraArgs.disable-admission-plugins: {_KEY} needs PodSecurity; {_EITHER}"
    for plugin in (ADMISSION.read(server) or {}).get("plugins") or ():
        level = _at(plugin, "configuration", "defaults", "enforce")
        exempt = _at(plugin, "configuration", "exemptions", "namespaces") or ()
        # Any stack is refused without kube-system.
        missing = [each for each in privileged_namespaces(spec)[1:] if each not in str(exempt)]
        if plugin.get("name") == "PodSecurity" and level in ("baseline", "restricted") and missing:
            yield (
                f"apiServer.files.{ADMISSION.given(server)}: it replaces the Pod Security default "
                f"of {_KEY}, and would forbid the pod network; add {' and '.join(missing)} to "
                "`exemptions.namespaces`"
            )


def _kubelets(spec: ClusterSpec) -> Iterator[str]:
    for prefix, layer in nodes.layers(spec):
        own = layer.kubelet
        clashes = {
            "config.serverTLSBootstrap": own.config.get("serverTLSBootstrap", True) is not True,
            "config.tlsCertFile": own.config.get("tlsCertFile"),
            f"config.featureGates.{_SERVING_GATE}": (
                _at(own.config, "featureGates", _SERVING_GATE) is False
            ),
            "extraArgs.rotate-server-certificates": (
                own.flag("rotate-server-certificates") not in (None, "true")
            ),
            "extraArgs.tls-cert-file": own.flag("tls-cert-file"),
            "extraArgs.feature-gates": _turns_off(own, _SERVING_GATE),
        }
        for key in filter(clashes.get, clashes):
            yield f"{prefix}kubelet.{key}: {_VERIFIES}; {_EITHER}"


def _items(component: ComponentSpec, flag: str) -> list[str]:
    value = component.extra_args.get(flag, ())
    return (value if isinstance(value, str) else ",".join(value)).replace(" ", "").split(",")


def _turns_off(component: ComponentSpec, gate: str) -> bool:
    given = {each.removeprefix("kube:").lower() for each in _items(component, "feature-gates")}
    return any(f"{gate.lower()}={state}" in given for state in _OFF)


def _at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
