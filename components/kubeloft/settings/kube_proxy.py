"""kube-proxy's configuration against the plan."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from kubeloft.settings import agree, values
from kubeloft.settings.given import Fields, Finding, Setting

if TYPE_CHECKING:
    from kubeloft.plan import Plan

_FIXED = {
    ("apiVersion",): "kubeproxy.config.k8s.io/v1alpha1",
    ("kind",): "KubeProxyConfiguration",
    ("clientConnection", "kubeconfig"): "/var/lib/kube-proxy/kubeconfig.conf",
}


def findings(plan: "Plan", fields: Fields) -> Iterator[Finding]:
    if fields and plan.needs.replaces_kube_proxy:
        yield Setting("kubeProxy.config", plan.spec.kube_proxy.config).warn(
            "`cni` replaces kube-proxy, so nothing reads it"
        )
        return
    given = {path: each for path, each in fields.items() if each.value not in (None, "")}
    for path, wanted in _FIXED.items():
        if path in given and agree.differs(given[path], wanted):
            yield given[path].refuse(f"kubeadm's kube-proxy needs {wanted}")
    mode = plan.spec.kube_proxy.mode
    if (field := given.get(("mode",))) and agree.differs(field, mode):
        yield field.refuse(
            f"`kubeProxy.mode` is {mode}, and the nodes and `cni` are set up for that",
            "remove it, and set `kubeProxy.mode`",
        )
    yield from agree.ranges(given.get(("clusterCIDR",)), plan.facts.pods, "network.pods")
    if field := given.get(("hostnameOverride",)):
        yield field.warn("kubeadm's flag wins over it, with each node's name")
    field = given.get(("metricsBindAddress",))
    if field and plan.spec.monitoring and not _is_open(field, 10249):
        yield agree.hidden_metrics(field, "port 10249 at the node's address")
    field = given.get(("healthzBindAddress",))
    if field and plan.fabric.external_cloud_provider and not _is_open(field, 10256):
        yield field.warn("the balancers of `platform.integration` probe port 10256 on each node")
    field = given.get(("nodePortAddresses",))
    if field and plan.facts.tunnel and field.items in ([], ["primary"]):
        yield field.warn("with `underlay`, NodePorts may then be served on the tunnel alone")
    for name in ("maxPerCore", "tcpEstablishedTimeout", "tcpCloseWaitTimeout"):
        field = given.get(("conntrack", name))
        if field and plan.fabric.shared_kernel and values.seconds(field.text) != 0:
            yield field.warn("machines of this `platform` share a kernel, and may not change it")


def _is_open(field: Setting, port: int) -> bool:
    host, own = values.host_and_port(field.text)
    return values.is_everywhere(host) and own in ("", str(port))
