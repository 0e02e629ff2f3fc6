"""The `dns` key, and what kubeloft adds to the CoreDNS that kubeadm installs."""

import re
from collections.abc import Iterator, Sequence
from ipaddress import ip_address
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from kubeloft.cni.objects import Json, Mount, namespaced
from kubeloft.model import Argument, Ip, Many, Release, Spec, Whole, host_port, matching, word
from kubeloft.needs import Facts, Object, Part

_NAME = "kubeloft-dns"
_PODS = {"k8s-app": "kube-dns"}
_FOLDER = "/etc/kubeloft"
_KUBEADM = {"requests": {"cpu": "100m", "memory": "70Mi"}, "limits": {"memory": "170Mi"}}
_LABEL = r"[a-z0-9_]([-a-z0-9_]{0,61}[a-z0-9_])?"


def _server(text: str) -> str:
    found = re.fullmatch(r"\[(.+)\](?::(\d{1,5}))?|([\d.]+):(\d{1,5})", text, re.ASCII)
    host, port = (found[1] or found[3], int(found[2] or found[4] or 53)) if found else (text, 53)
    try:
        address = ip_address(host)
    except ValueError:
        raise ValueError("expected an address such as 10.0.0.53 or 10.0.0.53:5353") from None
    if not 1 <= port <= 65535 or "%" in host:
        raise ValueError("expected a port from 1 to 65535, and no zone")
    if address.is_loopback or address.is_unspecified:
        raise ValueError("in CoreDNS's pod this is CoreDNS itself; give an address that pods reach")
    return host_port(address, port)


Zone = Annotated[
    str,
    BeforeValidator(word),
    matching(rf"\.?{_LABEL}(\.{_LABEL})*\.?", "expected a DNS name such as corp.example"),
    AfterValidator(lambda name: name.strip(".")),
]
Quantity = Annotated[
    str, matching(r"\d{1,15}(\.\d{1,9})?(m|k|[MGT]|[KMGT]i)?", "expected a quantity such as 256Mi")
]
Server = Annotated[Argument, AfterValidator(_server)]


class Amounts(Spec):
    cpu: Quantity | None = Field(default=None, description="Such as `200m`.")
    memory: Quantity | None = Field(default=None, description="Such as `256Mi`.")


class Resources(Spec):
    requests: Amounts = Field(default_factory=Amounts, description="Default: `100m` and `70Mi`.")
    limits: Amounts = Field(default_factory=Amounts, description="Default: `170Mi`.")


class Dns(Part):
    replicas: Whole | None = Field(default=None, ge=1, le=100, description="Default: 2.")
    resources: Resources = Field(default_factory=Resources, description="Of each pod.")
    stub_domains: dict[Zone, Annotated[Many[Server], Field(min_length=1, max_length=15)]] = Field(
        default={}, description="The servers that answer for each domain."
    )
    hosts: dict[Zone, Annotated[Many[Ip], Field(min_length=1)]] = Field(
        default={}, description="The addresses of single names."
    )
    version: Release | None = Field(default=None, description="Default: kubeadm's.")

    def objects(self, facts: Facts) -> Sequence[Object]:
        limits = {
            "maxUnavailable": 1,
            "selector": {"matchLabels": _PODS},
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
        }
        budget = namespaced("policy/v1", "PodDisruptionBudget", _NAME, spec=limits)
        if facts.dns_address == facts.services[0][10]:
            return [budget]
        # kubeadm's own Service always takes the tenth address.
        ports = [{"name": each.lower(), "port": 53, "protocol": each} for each in ("UDP", "TCP")]
        spec = {"clusterIP": str(facts.dns_address), "selector": _PODS, "ports": ports}
        return [budget, namespaced("v1", "Service", _NAME, spec=spec)]

    def problems(self, facts: Facts) -> Iterator[str]:
        for key, names in (("stubDomains", self.stub_domains), ("hosts", self.hosts)):
            for name in names:
                if name == facts.dns_domain or _within(name, f"svc.{facts.dns_domain}"):
                    yield (
                        f"dns.{key}.{name}: the cluster answers for it, by `network.dnsDomain`; "
                        "use a Service, or another name"
                    )
        own = {host_port(each, 53) for each in (facts.dns_address, facts.services[0][10])}
        for name, servers in self.stub_domains.items():
            if own & set(servers):
                yield f"dns.stubDomains.{name}: this is CoreDNS's own address; give another server"
        if self.resources != Resources():
            yield from self._resource_problems()

    def _resource_problems(self) -> Iterator[str]:
        from lightkube.utils.quantity import parse_quantity  # Slow to import.

        wanted = self._resources()
        for name, limit in wanted["limits"].items():
            request = wanted["requests"][name]
            if (parse_quantity(request) or 0) > (parse_quantity(limit) or 0):
                yield (
                    f"dns.resources: the {name} request, {request}, is above the limit, {limit}; "
                    "set both"
                )

    def patch(self, facts: Facts) -> Json:
        """For kubeadm's Deployment. It is empty if nothing is set."""
        container: Json = {}
        template: Json = {}
        pod: Json = {}
        if self.resources != Resources():
            container["resources"] = self._resources()
        if self.stub_domains or self.hosts:
            # A Corefile of ours imports kubeadm's, which so keeps its hand edits and migrations.
            own = Mount.files("kubeloft", _FOLDER, {"Corefile": self._corefile(facts)})
            container["args"] = ["-conf", f"{_FOLDER}/Corefile"]
            container["volumeMounts"] = [{"name": own.name, "mountPath": own.path}]
            pod["volumes"] = [{"name": own.name, **own.source}]
            template["metadata"] = {"annotations": dict(own.annotations)}
        patch: Json = {}
        if container:
            template["spec"] = pod | {"containers": [{"name": "coredns", **container}]}
            patch["spec"] = {"template": template}
        if self.replicas:
            # kubeadm keeps the count that it finds. By this mark, `publish` undoes ours.
            patch["metadata"] = {"annotations": {"kubeloft.io/replicas": str(self.replicas)}}
            patch["spec"] = patch.get("spec", {}) | {"replicas": self.replicas}
        return patch

    def _resources(self) -> dict[str, Any]:
        given = self.resources.model_dump(exclude_none=True)
        return {kind: defaults | given[kind] for kind, defaults in _KUBEADM.items()}

    def _corefile(self, facts: Facts) -> str:
        text = ["import /etc/coredns/Corefile"]
        for zone in sorted({*self.stub_domains, *self.hosts}):
            plugins = ["errors", "prometheus :9153", "cache 30"]
            if zone in self.hosts:
                # A block takes the names below its own too, and those go on as before.
                entries = [f"  {address} {zone}" for address in self.hosts[zone]]
                plugins += ["hosts /dev/null {", *entries, "  ttl 30", "  fallthrough", "}"]
            stubs = [each for each in self.stub_domains if _within(zone, each)]
            servers = self.stub_domains[max(stubs, key=len)] if stubs else ["/etc/resolv.conf"]
            if not stubs and _within(zone, facts.dns_domain):
                servers = []
            elif _within(facts.dns_domain, zone):  # The longest zone wins, and kubeadm's is ".".
                plugins += [f"kubernetes {facts.dns_domain} {{", "  pods insecure", "}"]
            plugins += [f"forward . {' '.join(servers)}"] if servers else []
            text += [f"{zone}:53 {{", *(f"  {each}" for each in plugins), "}"]
        return "\n".join(text) + "\n"


def _within(name: str, zone: str) -> bool:
    return f".{name}".endswith(f".{zone}")
