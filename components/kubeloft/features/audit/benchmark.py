"""The benchmark's automated checks of the control plane, etcd and nodes, under its numbers."""

from collections.abc import Callable
from functools import partial
from ipaddress import ip_address
from typing import Any

from kubeloft.features.audit.rules import Check, Files, Setting

NAME = "CIS Kubernetes Benchmark 1.12"
Test = Callable[[str], bool]
_API, _CONTROLLERS, _SCHEDULER = "kube-apiserver", "kube-controller-manager", "kube-scheduler"


def _on(value: str) -> bool:
    return value.lower() in ("1", "t", "true")


def _off(value: str) -> bool:
    return value.lower() in ("0", "f", "false")


def _empty(value: str) -> bool:
    return not value


def _has(item: str) -> Test:
    return lambda value: item in (each.strip(' "') for each in value.split(","))


def _lacks(item: str) -> Test:
    return lambda value: not _has(item)(value)


def _at_least(least: int) -> Test:
    return lambda value: value.isdecimal() and int(value) >= least


def _gate_stays_on(gate: str) -> Test:
    def test(value: str) -> bool:
        pairs = (each.removeprefix("kube:").partition("=") for each in value.split(","))
        return _on({name.strip(): state.strip() for name, _, state in pairs}.get(gate, "true"))

    return test


def _loopback(value: str) -> bool:
    """Of an address, with or without a port."""
    host = value.rpartition(":")[0].strip("[]") if "]:" in value or value.count(":") == 1 else value
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return False


def _private(mode: str, owner: str, what: str, program: str, name: str) -> tuple[Files, Files]:
    """The benchmark has two checks for most files."""
    return (
        Files(mode, f"{what}: mode 600 or less", program, name, mode=0o600),
        Files(owner, f"{what}: owned by root", program, name, owner="root:root"),
    )


def _of(program: str, subject: str) -> Callable[..., Setting]:
    def make(number: str, title: str, flags: str, accepts: Test = bool, **more: Any) -> Setting:
        return Setting(number, f"{subject} {title}", program, flags, accepts, **more)

    return make


_api = _of(_API, "The API server")
_controllers = _of(_CONTROLLERS, "The controller manager")
_scheduler = _of(_SCHEDULER, "The scheduler")
_etcd = _of("etcd", "etcd")
_kubelet = _of("kubelet", "The kubelet")
_authorizer = partial(_api, flags="authorization-mode", default="AlwaysAllow")
_enabled = partial(_api, flags="enable-admission-plugins")
_disabled = partial(_api, flags="disable-admission-plugins")
_NO_PROFILES = {"flags": "profiling", "accepts": _off, "default": "true", "hardens": True}
_LOCAL = {"flags": "bind-address", "accepts": _loopback, "keys": "monitoring"}

# fmt: off
CHECKS: tuple[Check, ...] = (
    *_private("1.1.1", "1.1.2", "The API server's manifest", _API, f"{_API}-manifest"),
    *_private("1.1.3", "1.1.4", "The controller manager's manifest", _CONTROLLERS,
              f"{_CONTROLLERS}-manifest"),
    *_private("1.1.5", "1.1.6", "The scheduler's manifest", _SCHEDULER, f"{_SCHEDULER}-manifest"),
    *_private("1.1.7", "1.1.8", "etcd's manifest", "etcd", "etcd-manifest"),
    Files("1.1.11", "etcd's data folder: mode 700 or less", "etcd", "etcd-data", mode=0o700),
    Files("1.1.12", "etcd's data folder: owned by etcd", "etcd", "etcd-data", owner="etcd:etcd"),
    *_private("1.1.13", "1.1.14", "The admins' kubeconfigs", _API, "admin.conf"),
    *_private("1.1.15", "1.1.16", "The scheduler's kubeconfig", _SCHEDULER, "scheduler.conf"),
    *_private("1.1.17", "1.1.18", "The controller manager's kubeconfig", _CONTROLLERS,
              "controller-manager.conf"),
    Files("1.1.19", "All of /etc/kubernetes/pki: owned by root", _API, "pki", owner="root:root"),

    _api("1.2.2", "takes no tokens from a static file", "token-auth-file", _empty),
    _api("1.2.4", "shows kubelets a certificate", "kubelet-client-certificate kubelet-client-key"),
    _api("1.2.5", "verifies kubelets", "kubelet-certificate-authority", hardens=True),
    _authorizer("1.2.6", "does not allow every request", accepts=_lacks("AlwaysAllow")),
    _authorizer("1.2.7", "has the Node authorizer", accepts=_has("Node")),
    _authorizer("1.2.8", "has the RBAC authorizer", accepts=_has("RBAC")),
    _enabled("1.2.10", "runs without AlwaysAdmit", accepts=_lacks("AlwaysAdmit")),
    _disabled("1.2.12", "runs ServiceAccount admission", accepts=_lacks("ServiceAccount")),
    _disabled("1.2.13", "runs NamespaceLifecycle admission", accepts=_lacks("NamespaceLifecycle")),
    _enabled("1.2.14", "runs NodeRestriction admission", accepts=_has("NodeRestriction")),
    _api("1.2.15", "serves no profiles", **_NO_PROFILES),
    _api("1.2.16", "writes an audit log", "audit-log-path"),
    _api("1.2.17", "keeps audit logs for 30 days", "audit-log-maxage", _at_least(30)),
    _api("1.2.18", "keeps 10 old audit logs", "audit-log-maxbackup", _at_least(10), hardens=True),
    _api("1.2.19", "lets an audit log reach 100 MB", "audit-log-maxsize", _at_least(100)),
    _api("1.2.21", "refuses deleted tokens", "service-account-lookup", _on, default="true"),
    _api("1.2.22", "verifies tokens with a key of their own", "service-account-key-file"),
    _api("1.2.23", "shows etcd a certificate", "etcd-certfile etcd-keyfile"),
    _api("1.2.24", "is given a serving certificate", "tls-cert-file tls-private-key-file"),
    _api("1.2.25", "verifies clients' certificates", "client-ca-file"),
    _api("1.2.26", "verifies etcd", "etcd-cafile"),
    _api("1.2.30", "does not extend pods' tokens to a year",
         "service-account-extend-token-expiration", _off, default="true", hardens=True),

    _controllers("1.3.2", "serves no profiles", **_NO_PROFILES),
    _controllers("1.3.3", "has an account per controller", "use-service-account-credentials", _on),
    _controllers("1.3.4", "has the key that signs tokens", "service-account-private-key-file"),
    _controllers("1.3.5", "gives pods the cluster's CA", "root-ca-file"),
    _controllers("1.3.6", "leaves RotateKubeletServerCertificate on", "feature-gates",
                 _gate_stays_on("RotateKubeletServerCertificate"), keys="featureGates"),
    _controllers("1.3.7", "listens on loopback", **_LOCAL),
    _scheduler("1.4.1", "serves no profiles", field="enableProfiling", keys="scheduler.files",
               **_NO_PROFILES),
    _scheduler("1.4.2", "listens on loopback", **_LOCAL),

    _etcd("2.1", "serves clients over TLS", "cert-file key-file"),
    _etcd("2.2", "requires clients' certificates", "client-cert-auth", _on),
    _etcd("2.3", "signs no certificate for its client port", "auto-tls", _off, default="false"),
    _etcd("2.4", "talks to peers over TLS", "peer-cert-file peer-key-file"),
    _etcd("2.5", "requires peers' certificates", "peer-client-cert-auth", _on),
    _etcd("2.6", "signs no certificate for its peer port", "peer-auto-tls", _off, default="false"),

    *_private("4.1.1", "4.1.2", "The kubelet's unit", "kubelet", "kubelet-unit"),
    *_private("4.1.5", "4.1.6", "The kubelet's kubeconfig", "kubelet", "kubelet.conf"),
    *_private("4.1.9", "4.1.10", "The kubelet's configuration", "kubelet", "kubelet-config"),
    _kubelet("4.2.1", "refuses anonymous requests", "anonymous-auth", _off, default="false",
             field="authentication.anonymous.enabled"),
    _kubelet("4.2.2", "does not allow every request", "authorization-mode", _lacks("AlwaysAllow"),
             default="Webhook", field="authorization.mode"),
    _kubelet("4.2.3", "verifies clients' certificates", "client-ca-file",
             field="authentication.x509.clientCAFile"),
    _kubelet("4.2.6", "makes its iptables chains", "make-iptables-util-chains", _on, default="true",
             field="makeIPTablesUtilChains"),
    _kubelet("4.2.10", "renews its client certificate", "rotate-certificates", _on,
             field="rotateCertificates"),
    Setting("4.3.1", "kube-proxy serves metrics on loopback", "kube-proxy", "metrics-bind-address",
            _loopback, default="127.0.0.1", field="metricsBindAddress",
            keys="monitoring or kubeProxy.config.metricsBindAddress; else addons.repair"),
)
# fmt: on
