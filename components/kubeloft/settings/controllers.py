"""The flags of the controller manager and of the scheduler against the plan."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from kubeloft.settings import agree, mounts, values
from kubeloft.settings.agree import PKI
from kubeloft.settings.given import Finding, Flags, Setting
from kubeloft.settings.mounts import Component, at

if TYPE_CHECKING:
    from kubeloft.plan import Plan

_FILES = {
    "client-ca-file": f"{PKI}/ca.crt",
    "cluster-signing-cert-file": f"{PKI}/ca.crt",
    "cluster-signing-key-file": f"{PKI}/ca.key",
    "requestheader-client-ca-file": f"{PKI}/front-proxy-ca.crt",
    "root-ca-file": f"{PKI}/ca.crt",
    "service-account-private-key-file": f"{PKI}/sa.key",
}
_RISKS: dict[str, tuple[agree.Default, str]] = {
    "allocate-node-cidrs": (True, "nodes then get no part of `network.pods`, which `cni` may need"),
    "use-service-account-credentials": (True, "RBAC then denies the controllers what they need"),
}
# Each by both of its names.
_NEEDED = {
    ("csrapproving", "certificatesigningrequest-approving-controller"): "no worker can join",
    ("csrsigning", "certificatesigningrequest-signing-controller"): "no worker can join",
    ("nodeipam", "node-ipam-controller"): "nodes get no part of `network.pods`",
    ("daemonset", "daemonset-controller"): "new nodes get no kube-proxy and no pod network",
    ("tokencleaner", "token-cleaner-controller"): "expired bootstrap tokens stay",
}


def of_controller_manager(plan: "Plan", component: Component) -> Iterator[Finding]:
    flags = component.flags
    yield from _serving(plan, component, 10257, "/etc/kubernetes/controller-manager.conf")
    yield from agree.own_files(flags, _FILES)
    yield from agree.risks(flags, _RISKS)
    yield from agree.ranges(flags.get("cluster-cidr"), plan.facts.pods, "network.pods")
    yield from _masks(plan, flags)
    yield from _controllers(flags.get("controllers"))
    # It only keeps the nodes' ranges clear of this one.
    flag = flags.get("service-cluster-ip-range")
    if flag and values.networks(flag.items) != list(plan.facts.services):
        yield flag.warn(f"`network.services` is {', '.join(map(str, plan.facts.services))}")
    flag = flags.get("cloud-provider")
    if flag and plan.fabric.external_cloud_provider and flag.text != "external":
        yield flag.warn("`platform.integration` runs an external cloud controller")


def of_scheduler(plan: "Plan", component: Component) -> Iterator[Finding]:
    kubeconfig = "/etc/kubernetes/scheduler.conf"
    yield from _serving(plan, component, 10259, kubeconfig)
    file, document = component.document("config") or (None, None)
    if not file or not isinstance(document, dict):
        return
    if not at(document, "clientConnection", "kubeconfig"):
        yield file.refuse(
            "with a `config` file the scheduler ignores the `kubeconfig` flag that kubeadm sets",
            f"add `clientConnection: {{kubeconfig: {kubeconfig}}}`",
        )


def _serving(plan: "Plan", component: Component, port: int, kubeconfig: str) -> Iterator[Finding]:
    flags = component.flags
    yield from mounts.of_component(component)
    yield from agree.port(flags.get("secure-port"), port, "the health probes")
    logins = ("kubeconfig", "authentication-kubeconfig", "authorization-kubeconfig")
    yield from agree.own_files(flags, dict.fromkeys(logins, kubeconfig))
    flag = flags.get("bind-address")
    if flag and values.address(flag.text) and not values.is_everywhere(flag.text):
        if not values.is_loopback(flag.text):
            yield flag.refuse(
                "kubeloft probes it on loopback", "remove it; `monitoring: true` opens it to pods"
            )
        elif plan.spec.monitoring:
            yield agree.hidden_metrics(flag, f"port {port} at the node's address")
    flag = flags.get("authorization-always-allow-paths")
    if flag and not any(each == "/healthz" or each.endswith("*") for each in flag.items):
        yield flag.warn("the health probes have no credentials", "add /healthz, /livez and /readyz")
    if (flag := flags.get("leader-elect")) and flag.switch is False and len(plan.control_plane) > 1:
        yield flag.warn(
            f"`pools` has {len(plan.control_plane)} of them, which would all act at once"
        )


def _masks(plan: "Plan", flags: Flags) -> Iterator[Finding]:
    network = plan.spec.network
    pods = {each.version: each for each in plan.facts.pods}
    sizes = {4: ("nodePrefix", network.node_prefix), 6: ("nodePrefixV6", network.node_prefix_v6)}
    allocates = not (flag := flags.get("allocate-node-cidrs")) or flag.switch
    for suffix, family in (("", plan.facts.pods[0].version), ("-ipv4", 4), ("-ipv6", 6)):
        flag = flags.get(f"node-cidr-mask-size{suffix}")
        if not flag or not flag.number or not allocates:
            continue
        key, size = sizes[family]
        way_out = f"remove it, and set the size with `network.{key}`"
        if family not in pods:
            yield flag.refuse(f"`network.pods` has no IPv{family} range")
        elif not suffix and len(pods) > 1:
            yield flag.refuse("`network.pods` has two families, each with its own size", way_out)
        elif flag.number != size:
            fits = pods[family].prefixlen <= flag.number <= pods[family].max_prefixlen
            yield flag.judge(not fits, f"`network.{key}` is {size}", way_out)


def _controllers(flag: Setting | None) -> Iterator[Finding]:
    if not flag:
        return
    own = flag.items
    rest_on = "*" in own or (own and all(each.startswith("-") for each in own))
    if not rest_on:
        yield flag.warn("with no `*`, every controller that it does not name is off", "add `*`")
        return
    for both, cause in _NEEDED.items():
        for name in both:
            if f"-{name}" in own:
                yield flag.part(f"-{name}").warn(f"without that controller, {cause}")
