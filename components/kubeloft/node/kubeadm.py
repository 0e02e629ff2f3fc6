"""kubeadm's v1beta4 configuration."""

from collections.abc import Mapping
from typing import Any

from kubeloft.features.component_files.spec import FOLDERS
from kubeloft.features.monitoring import ports as monitoring
from kubeloft.features.snapshots import files as snapshots
from kubeloft.model import host_port, merged
from kubeloft.needs import API_PORT
from kubeloft.node import kubelet, shared_kernel
from kubeloft.node.context import NodeContext
from kubeloft.node.text import Flags, documents, each_flag
from kubeloft.plan import Plan, artifacts, ranges
from kubeloft.settings import merge
from kubeloft.settings.fixed import AUDIT_LOGS, ETCD_DATA, SNAPSHOT_COUNT
from kubeloft.spec.components import StaticPodSpec

API_FILES = FOLDERS["kube-apiserver"]
SIGNER = "/etc/kubernetes/pki/signer.crt"
PATCHES = "/etc/kubernetes/patches"
_VERSION = "kubeadm.k8s.io/v1beta4"


def init(context: NodeContext) -> str:
    own = {
        "apiVersion": _VERSION,
        "kind": "InitConfiguration",
        # kubeadm insists on making a token. Nodes get their own, so let this one lapse at once.
        "bootstrapTokens": [{"ttl": "1s"}],
        "localAPIEndpoint": {"advertiseAddress": context.addresses[0], "bindPort": API_PORT},
        "nodeRegistration": _registration(context),
        "patches": {"directory": PATCHES},
    }
    shared = kubelet.HEAD | {"cgroupDriver": "systemd"}
    return documents(own, cluster(context), shared, kube_proxy(context.plan))


def join(context: NodeContext, discovery: str) -> str:
    token = context.pki.join_token(context.instance)
    return documents(
        {
            "apiVersion": _VERSION,
            "kind": "JoinConfiguration",
            "discovery": {"file": {"kubeConfigPath": discovery}, "tlsBootstrapToken": token},
            "nodeRegistration": _registration(context),
            "timeouts": dict.fromkeys(
                ("discovery", "kubeletHealthCheck", "tlsBootstrap"),
                f"{context.plan.spec.rollout.ready_seconds}s",
            ),
        }
    )


def cluster(context: NodeContext) -> dict[str, Any]:
    plan, spec, facts = context.plan, context.plan.spec, context.plan.facts
    minor = artifacts.row(spec)
    etcd: dict[str, Any] = {"dataDir": ETCD_DATA, "imageTag": f"{minor.etcd}-0"}
    etcd |= _arguments(flags(context, "etcd"))
    api_server = _arguments(flags(context, "kube-apiserver")) | {
        "certSANs": sorted(
            {context.api_address, "localhost", "127.0.0.1", *spec.api_server.extra_sans}
        ),
        "extraVolumes": [_volume("kubeloft", API_FILES), _volume("audit", AUDIT_LOGS, False)],
    }
    return {
        "apiVersion": _VERSION,
        "kind": "ClusterConfiguration",
        "clusterName": plan.name,
        "kubernetesVersion": f"v{plan.version}",
        "controlPlaneEndpoint": host_port(facts.api_host, API_PORT),
        "encryptionAlgorithm": "ECDSA-P256",
        "networking": {
            "dnsDomain": facts.dns_domain,
            "podSubnet": ",".join(map(str, facts.pods)),
            "serviceSubnet": ",".join(map(str, facts.services)),
        },
        "apiServer": api_server,
        "controllerManager": _component(context, "kube-controller-manager"),
        "scheduler": _component(context, "kube-scheduler"),
        "etcd": snapshots.external(plan) or {"local": etcd},
        "dns": {"imageTag": f"v{minor.coredns}"},
        "proxy": {"disabled": plan.needs.replaces_kube_proxy},
    }


def component(plan: Plan, pod: str) -> StaticPodSpec:
    return {
        "kube-apiserver": plan.spec.api_server,
        "kube-controller-manager": plan.spec.controller_manager,
        "kube-scheduler": plan.spec.scheduler,
    }[pod]


def flags(context: NodeContext, pod: str) -> Flags:
    """What a static pod gets beside kubeadm's own flags, or in their place."""
    plan, spec = context.plan, context.plan.spec
    ours = {"snapshot-count": str(SNAPSHOT_COUNT)} if pod == "etcd" else {}
    if pod != "etcd" and spec.feature_gates:
        ours["feature-gates"] = _switches(spec.feature_gates)
    if pod == "kube-apiserver":
        ours |= _api_server(context)
    elif spec.monitoring:
        ours |= monitoring.settings(pod, plan.facts)
    if pod == "kube-controller-manager":
        for each in plan.facts.pods:
            size = ranges.node_prefix(spec.network, each)
            ours[f"node-cidr-mask-size-ipv{each.version}"] = str(size)
        if len(context.pki.trusted) > 1:  # It signs only with a file of one certificate.
            ours["cluster-signing-cert-file"] = SIGNER
        if plan.fabric.external_cloud_provider:
            ours["cloud-provider"] = "external"
    given = (spec.etcd if pod == "etcd" else component(plan, pod)).extra_args
    return merge.static_pod(pod, plan.version.minor, ours, given)


def repeats(context: NodeContext, pod: str) -> list[dict[str, str]]:
    """A JSON patch with all but the first value of each flag: kubeadm would sort the values."""
    return [
        {"op": "add", "path": "/spec/containers/0/command/-", "value": f"--{name}={value}"}
        for name, values in sorted(flags(context, pod).items())
        if isinstance(values, tuple)
        for value in values[1:]
    ]


def kube_proxy(plan: Plan) -> dict[str, Any]:
    config: dict[str, Any] = {
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "mode": plan.spec.kube_proxy.mode,
        "featureGates": dict(plan.spec.feature_gates),
    }
    if plan.facts.tunnel:  # nftables mode would serve NodePorts on the tunnel alone.
        config["nodePortAddresses"] = ["0.0.0.0/0"]
    if not plan.fabric.external_cloud_provider:  # A cloud's balancers probe this port.
        config["healthzBindAddress"] = "127.0.0.1:10256"
    if plan.fabric.shared_kernel:
        config["conntrack"] = shared_kernel.CONNTRACK
    if plan.spec.monitoring:
        config |= monitoring.settings("kube-proxy", plan.facts)
    return merged(config, plan.spec.kube_proxy.config)


def _api_server(context: NodeContext) -> dict[str, str]:
    spec = context.plan.spec.api_server
    flags = {
        "audit-log-maxage": "30",
        "audit-log-maxbackup": "5",
        "audit-log-maxsize": "100",
        "audit-log-path": f"{AUDIT_LOGS}/audit.log",
        "audit-policy-file": f"{API_FILES}/audit.yaml",
        "encryption-provider-config": f"{API_FILES}/encryption.yaml",
        # Fail /readyz but go on serving, so that the balancer sends clients elsewhere first.
        "shutdown-delay-duration": f"{context.plan.fabric.balancer_seconds}s",
        "shutdown-send-retry-after": "true",
    }
    if external := context.plan.spec.etcd.external:
        flags["etcd-prefix"] = external.prefix
    elif not context.node.runs_etcd:
        members = (context.peers[node.id][0] for node in context.plan.etcd_members)
        flags["etcd-servers"] = ",".join(f"https://{host_port(each, 2379)}" for each in members)
    if spec.runtime_config:
        flags["runtime-config"] = _switches(spec.runtime_config)
    if oidc := spec.oidc:
        flags |= {
            "oidc-issuer-url": oidc.issuer_url,
            "oidc-client-id": oidc.client_id,
            "oidc-username-claim": oidc.username_claim,
            "oidc-username-prefix": oidc.prefix,
            "oidc-groups-prefix": oidc.prefix,
            **({"oidc-groups-claim": oidc.groups_claim} if oidc.groups_claim else {}),
            **({"oidc-ca-file": f"{API_FILES}/oidc-ca.crt"} if oidc.ca else {}),
        }
    return flags


def _component(context: NodeContext, pod: str) -> dict[str, Any]:
    mounts = {"extraVolumes": [_volume("kubeloft", FOLDERS[pod])]}
    return _arguments(flags(context, pod)) | (mounts if component(context.plan, pod).files else {})


def _volume(name: str, path: str, read_only: bool = True) -> dict[str, Any]:
    paths = {"hostPath": path, "mountPath": path}
    return {"name": name, **paths, "readOnly": read_only, "pathType": "DirectoryOrCreate"}


def _registration(context: NodeContext) -> dict[str, Any]:
    return {"name": context.name, "criSocket": "unix:///run/containerd/containerd.sock"}


def _arguments(flags: Flags) -> dict[str, Any]:
    first = dict(reversed(each_flag(flags)))
    return {"extraArgs": [{"name": name, "value": first[name]} for name in sorted(first)]}


def _switches(states: Mapping[str, bool]) -> str:
    return ",".join(f"{name}={str(states[name]).lower()}" for name in sorted(states))
