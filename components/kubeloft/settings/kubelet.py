"""The kubelet's flags, configuration and unit against the plan."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from kubeloft.platforms.cloud.spec import PublicCloudSpec
from kubeloft.settings import agree, given, names, values
from kubeloft.settings.given import Fields, Finding, Flags, Setting

if TYPE_CHECKING:
    from kubeloft.plan import Node, Plan

_EXEC = "logs and exec stop, and kubeloft reaches etcd by exec"
# By flag and field.
_RISKS: dict[tuple[str, str], tuple[agree.Default, str]] = {
    ("anonymous-auth", "authentication.anonymous.enabled"): (
        False,
        "the kubelet then takes requests with no credentials",
    ),
    ("authentication-token-webhook", "authentication.webhook.enabled"): (
        True,
        "metrics-server and the pods of `monitoring` log in with tokens",
    ),
    ("authorization-mode", "authorization.mode"): (
        "Webhook",
        "anyone who can log in can then run commands in the node's pods",
    ),
    ("bootstrap-kubeconfig", ""): (
        "/etc/kubernetes/bootstrap-kubelet.conf",
        "a new node gets its first credentials in /etc/kubernetes/bootstrap-kubelet.conf",
    ),
    ("cert-dir", ""): ("/var/lib/kubelet/pki", "kubeloft checks and renews /var/lib/kubelet/pki"),
    ("cgroup-driver", "cgroupDriver"): ("systemd", "kubeloft sets containerd's driver to systemd"),
    ("config", ""): (
        "/etc/kubeloft/kubelet.yaml",
        "it replaces `kubelet.config`, and kubeloft's DNS, CA and static pod settings",
    ),
    ("enable-debugging-handlers", "enableDebuggingHandlers"): (True, _EXEC),
    ("enable-server", "enableServer"): (True, _EXEC),
    ("kubeconfig", ""): (
        "/etc/kubernetes/kubelet.conf",
        "kubeadm and kubeloft keep the node's credentials in /etc/kubernetes/kubelet.conf",
    ),
    ("port", "port"): (10250, f"the firewall opens only 10250, so {_EXEC}"),
    ("read-only-port", "readOnlyPort"): (0, "it lists the node's pods to anyone who reaches it"),
    ("register-node", "registerNode"): (True, "a new node then never joins"),
    ("resolv-conf", "resolvConf"): (
        "/etc/kubeloft/resolv.conf",
        "it replaces `network.dnsUpstreams`, and the resolver that kubeloft finds without that key",
    ),
    ("root-dir", ""): (
        "/var/lib/kubelet",
        "kubeadm, the CSI drivers and kubeloft's clean-up use /var/lib/kubelet",
    ),
    ("rotate-certificates", "rotateCertificates"): (True, "its certificate then expires in a year"),
}
_SIGNALS = (
    *("memory.available", "allocatableMemory.available", "pid.available"),
    *(f"{a}fs.{b}" for a in ("node", "image", "container") for b in ("available", "inodesFree")),
)
_IN_UNIT = ("After", "Before", "BindsTo", "PartOf", "Requires", "RequiresMountsFor", "Wants")


@dataclass(frozen=True)
class Kubelet:
    """The settings that some nodes have in common."""

    flags: Flags
    fields: Fields
    systemd: Flags
    nodes: Sequence["Node"]

    def get(self, flag: str, field: str) -> Setting | None:
        """A flag wins over its field."""
        found = self.flags.get(flag) or self.fields.get(tuple(field.split(".")))
        return found if found and found.value is not None else None


def findings(plan: "Plan", own: Kubelet) -> Iterator[Finding]:
    for (flag, field), (default, cause) in _RISKS.items():
        if (setting := own.get(flag, field)) and agree.differs(setting, default):
            yield setting.warn(cause)
    for check in (_dns, _listeners, _paths, _identity, _resources):
        yield from check(plan, own)
    yield from _eviction(own)
    yield from _unit(own.systemd)


def _dns(plan: "Plan", own: Kubelet) -> Iterator[Finding]:
    facts = plan.facts
    domain = own.get("cluster-domain", "clusterDomain")
    if domain and domain.text.lower().removesuffix(".") != facts.dns_domain:
        yield domain.judge(
            bool(domain.text),
            f"`network.dnsDomain` is {facts.dns_domain}, and CoreDNS answers for no other",
            "remove it, and set the domain with `network.dnsDomain`",
        )
    # A cache on each node is a good reason for another address.
    servers = own.get("cluster-dns", "clusterDNS")
    if servers and facts.dns_address not in map(values.address, servers.items):
        yield servers.warn(
            f"`network.dnsAddress` is {facts.dns_address}",
            "remove it, unless a DNS server of your own answers there",
        )


def _listeners(plan: "Plan", own: Kubelet) -> Iterator[Finding]:
    yield from agree.port(own.get("healthz-port", "healthzPort"), 10248, "the health probes")
    host = own.get("healthz-bind-address", "healthzBindAddress")
    if host and host.text not in ("127.0.0.1", "localhost") and not values.is_everywhere(host.text):
        yield host.refuse("kubeadm and kubeloft probe 127.0.0.1")
    if (host := own.get("address", "address")) and not values.is_everywhere(host.text):
        yield host.warn(
            "the API server, and the pods of `monitoring`, call each node's own address"
        )


def _paths(plan: "Plan", own: Kubelet) -> Iterator[Finding]:
    head = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
    for name, wanted in head.items():
        if (setting := own.get("", name)) and agree.differs(setting, wanted):
            yield setting.refuse(f"the file is of {name} {wanted}")
    runtime = own.get("container-runtime-endpoint", "containerRuntimeEndpoint")
    images = own.get("image-service-endpoint", "imageServiceEndpoint")
    for setting in (runtime, images):
        if setting and setting.text and not agree.is_socket(setting.text):
            cause = f"kubeloft runs `containerd`, and pulls images, at unix://{agree.RUNTIME}"
            yield setting.judge(setting is runtime, cause)
    manifests = "/etc/kubernetes/manifests"
    path = own.get("pod-manifest-path", "staticPodPath")
    if path and agree.differs(path, manifests) and any(node.is_server for node in own.nodes):
        yield path.refuse(
            f"the control plane and etcd run from {manifests}", "set it on worker pools alone"
        )
    if ca := own.get("client-ca-file", "authentication.x509.clientCAFile"):
        for node in own.nodes:
            name = "cluster-ca" if node.role == "etcd" else "ca"
            yield from agree.own_files({"ca": ca}, {"ca": f"{agree.PKI}/{name}.crt"})
    platform = plan.spec.platform
    if isinstance(platform, PublicCloudSpec) and platform.registries:
        for name, flag in own.flags.items():
            if name.startswith("image-credential-provider-"):
                yield flag.unshown().refuse("`platform.registries` sets it", "remove one of them")


def _identity(plan: "Plan", own: Kubelet) -> Iterator[Finding]:
    for flag, field, noun in (
        ("hostname-override", "", "name"),
        ("node-ip", "", "address"),
        ("provider-id", "providerID", "provider id"),
    ):
        setting = own.get(flag, field)
        if not setting or [setting.text] == [node.name for node in own.nodes]:
            continue
        # These leave the choice to each kubelet.
        shared = len(own.nodes) > 1 and not values.is_everywhere(setting.text)
        yield setting.judge(
            shared and noun == "name",
            f"{len(own.nodes)} nodes of `pools` would have one {noun}"
            if shared
            else f"it replaces the {noun} that `platform` gives the node",
        )
    if provider := own.flags.get("cloud-provider"):
        if plan.fabric.external_cloud_provider and provider.text != "external":
            yield provider.warn("`platform.integration` needs it to be external")
        elif provider.text and not plan.fabric.external_cloud_provider:
            yield provider.warn(
                "new nodes stay tainted until a cloud controller runs, and kubeloft installs none "
                "without `platform.integration`",
                "remove it, unless you install one",
            )
    taints = own.get("register-with-taints", "registerWithTaints")
    if taints and any(node.taints for node in own.nodes):
        yield taints.warn(
            "a node registers with this list or with its pool's `taints`, not with both",
            "move it to `taints`",
        )


def _resources(plan: "Plan", own: Kubelet) -> Iterator[Finding]:
    prefix = plan.spec.network.node_prefix
    pods = own.get("max-pods", "maxPods")
    if pods and 4 in plan.facts.families and (pods.number or 0) > 2 ** (32 - prefix):
        yield pods.warn(
            f"`network.nodePrefix` is {prefix}, which gives a node {2 ** (32 - prefix)} addresses",
            "lower one of them",
        )
    if (swap := own.get("", "memorySwap.swapBehavior")) and swap.text == "LimitedSwap":
        yield swap.warn("kubeloft turns swap off before each start of the kubelet")
    protect = own.get("protect-kernel-defaults", "protectKernelDefaults")
    needed = {"vm.overcommit_memory", "kernel.panic", "kernel.panic_on_oops"}
    if protect and protect.switch and any(needed - node.os.sysctls.keys() for node in own.nodes):
        yield protect.warn(
            "the kubelet then refuses to start on a host whose sysctls it would have to change",
            "under `os.sysctls` set vm.overcommit_memory: 1, kernel.panic: 10 and "
            "kernel.panic_on_oops: 1",
        )


def _eviction(own: Kubelet) -> Iterator[Finding]:
    for flag, field in (("eviction-hard", "evictionHard"), ("eviction-soft", "evictionSoft")):
        signals = given.below(own.fields, field)
        if setting := own.flags.get(flag):
            signals = {each.partition("<")[0].strip(): setting.part(each) for each in setting.items}
        for name, signal in signals.items():
            if name not in _SIGNALS:
                close = names.nearest(name, _SIGNALS) or "memory.available"
                yield signal.refuse("there is no such eviction signal", f"did you mean `{close}`?")
        whole = own.get(flag, field)
        if field == "evictionHard" and whole and not signals and whole.value in ({}, ""):
            yield whole.warn("with no thresholds, a full disk or memory stops the node")


def _unit(directives: Flags) -> Iterator[Finding]:
    for name, each in directives.items():
        if name == "ExecStart":
            yield each.refuse("kubeloft sets the unit's one command", "use `kubelet.extraArgs`")
        elif name in ("ExecStartPre", "EnvironmentFile") and not each.text:
            yield each.warn("an empty value drops kubeloft's, which prepares the node")
        elif name == "Restart" and each.text != "always":
            yield each.warn("the kubelet exits to have itself restarted, as when it joins")
        elif name == "Type" and each.text not in ("simple", "exec", "notify", "idle"):
            yield each.refuse("the kubelet is a daemon that does not fork")
        elif name == "User" and each.text not in ("", "0", "root"):
            yield each.refuse("the kubelet must run as root")
        elif name in _IN_UNIT:
            yield each.warn("it belongs in [Unit], and systemd ignores it in [Service]")
