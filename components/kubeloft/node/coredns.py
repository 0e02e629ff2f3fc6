"""The patch by which kubeadm's CoreDNS takes the `dns` key."""

from kubeloft.addons.dns import Dns, Resources, within
from kubeloft.cni.objects import Json, Mount
from kubeloft.needs import Facts

_FOLDER = "/etc/kubeloft"


def patch(dns: Dns, facts: Facts) -> Json:
    """For kubeadm's Deployment. It is empty if nothing is set."""
    container: Json = {}
    template: Json = {}
    pod: Json = {}
    if dns.resources != Resources():
        container["resources"] = dns.wanted_resources()
    if dns.stub_domains or dns.hosts:
        # A Corefile of ours imports kubeadm's, which so keeps its hand edits and migrations.
        own = Mount.files("kubeloft", _FOLDER, {"Corefile": _corefile(dns, facts)})
        container["args"] = ["-conf", f"{_FOLDER}/Corefile"]
        container["volumeMounts"] = [{"name": own.name, "mountPath": own.path}]
        pod["volumes"] = [{"name": own.name, **own.source}]
        template["metadata"] = {"annotations": dict(own.annotations)}
    patch: Json = {}
    if container:
        template["spec"] = pod | {"containers": [{"name": "coredns", **container}]}
        patch["spec"] = {"template": template}
    if dns.replicas:
        # kubeadm keeps the count that it finds. By this mark, `publish` undoes ours.
        patch["metadata"] = {"annotations": {"kubeloft.io/replicas": str(dns.replicas)}}
        patch["spec"] = patch.get("spec", {}) | {"replicas": dns.replicas}
    return patch


def _corefile(dns: Dns, facts: Facts) -> str:
    text = ["import /etc/coredns/Corefile"]
    for zone in sorted({*dns.stub_domains, *dns.hosts}):
        plugins = ["errors", "prometheus :9153", "cache 30"]
        if zone in dns.hosts:
            # A block takes the names below its own too, and those go on as before.
            entries = [f"  {address} {zone}" for address in dns.hosts[zone]]
            plugins += ["hosts /dev/null {", *entries, "  ttl 30", "  fallthrough", "}"]
        stubs = [each for each in dns.stub_domains if within(zone, each)]
        servers = dns.stub_domains[max(stubs, key=len)] if stubs else ["/etc/resolv.conf"]
        if not stubs and within(zone, facts.dns_domain):
            servers = []
        elif within(facts.dns_domain, zone):  # The longest zone wins, and kubeadm's is ".".
            plugins += [f"kubernetes {facts.dns_domain} {{", "  pods insecure", "}"]
        plugins += [f"forward . {' '.join(servers)}"] if servers else []
        text += [f"{zone}:53 {{", *(f"  {each}" for each in plugins), "}"]
    return "\n".join(text) + "\n"
