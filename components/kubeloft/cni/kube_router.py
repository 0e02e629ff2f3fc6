"""kube-router: pod routes by BGP, and network policy. kube-proxy still serves Services."""

from base64 import b64encode
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from ipaddress import ip_network
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, SecretStr

from kubeloft.cni import objects as k
from kubeloft.model import Ip, Many, OrOff, Port, Release, Spec, Whole
from kubeloft.needs import Facts, Flow, Needs, Object, Part

_VERSION = "2.11.1"
_NAME = "kube-router"
_MODULES = ("ip_set", "xt_set")
_BGP_PORT = 179
_FOU_PORT = 5555
_CONF = "10-kuberouter.conflist"
_OVERHEAD = {"none": 0, "ipip": 20, "fou": 32}  # Its "fou" is GUE: IP, UDP and four more bytes.
_TUNNEL_MODULES = {"none": (), "ipip": ("ipip",), "fou": ("ipip", "fou")}


def _private(asn: int) -> int:
    if not (64512 <= asn <= 65534 or 4200000000 <= asn <= 4294967294):
        raise ValueError("kube-router takes a private number: 64512-65534 or 4200000000-4294967294")
    return asn


def _password(value: SecretStr) -> SecretStr:
    if len(value.get_secret_value().encode()) > 80:
        raise ValueError("TCP MD5 takes at most 80 bytes; shorten it here and on the router")
    return value


class Router(Spec):
    address: Ip = Field(description="Where the nodes reach it.")
    asn: Whole = Field(ge=1, le=4294967294, description="Its autonomous system.")
    port: Port = Field(default=_BGP_PORT, description="Its BGP port.")
    password: Annotated[SecretStr, AfterValidator(_password)] | None = Field(
        default=None, description="For TCP MD5. Set it as a Pulumi secret."
    )


class KubeRouter(Part):
    kind: Literal["kube-router"] = "kube-router"
    overlay: OrOff[Literal["none", "ipip", "fou"]] = Field(
        default="none", description="A tunnel between nodes: IP-in-IP, or the same over UDP."
    )
    asn: Annotated[Whole, AfterValidator(_private)] = Field(
        default=64512, description="The cluster's autonomous system."
    )
    peers: Many[Router] = Field(
        default=(), description="Outside routers, to which each node announces its pod range."
    )
    peer_hops: Whole = Field(
        default=1, ge=1, le=255, description="How many hops away the farthest of them is."
    )
    advertise_services: bool = Field(
        default=False, description="Announce Services' cluster addresses to them too."
    )
    version: Release = Field(default=_VERSION, description="Its image's version.")

    def needs(self, facts: Facts) -> Needs:
        flows = [Flow("tcp", _BGP_PORT, reason="BGP between nodes")]
        if routers := tuple(ip_network(each.address) for each in self.peers):
            flows.append(Flow("tcp", _BGP_PORT, reason="BGP routers", ranges=routers))
        if self.overlay == "ipip":
            flows.append(Flow("ipip", reason="kube-router's tunnel"))
        if self.overlay == "fou":
            flows.append(Flow("udp", _FOU_PORT, reason="kube-router's tunnel"))
        return Needs(
            flows=tuple(flows),
            kernel_modules=(*_MODULES, *_TUNNEL_MODULES[self.overlay]),
            mtu_overhead=_OVERHEAD[self.overlay],
            images=(_image(self.version),),
            routed_pods=self.overlay == "none",
        )

    def objects(self, facts: Facts) -> Sequence[Object]:
        bridge = {
            "type": "bridge",
            "bridge": "kube-bridge",
            "isDefaultGateway": True,
            "forceAddress": True,  # A Node that registers anew gets another range.
            "hairpinMode": True,
            "mtu": facts.link_mtu - _OVERHEAD[self.overlay],
            "ipam": {"type": "host-local"},  # kube-router writes the node's ranges in.
        }
        texts = {"cni.json": k.conflist("kubernetes", bridge)}
        config = k.Mount.files("config", "/etc/kube-router", texts)
        flags, mounts, secrets = self._flags(facts), [config, k.CNI_CONF], []
        if any(each.password for each in self.peers):
            texts = {"passwords": ",".join(map(_encoded, self.peers))}
            secrets.append(k.secret(_NAME, texts))
            mounts.append(k.Mount.secret(_NAME, "/etc/bgp", texts))
            flags["peer-router-passwords-file"] = "/etc/bgp/passwords"
        base = _agent(self.version, facts, flags)
        start = f'{k.install(f"{config.path}/cni.json", _CONF)} && exec "$0" "$@"'
        router = replace(
            base,
            command=["sh", "-c", start, *base.command],
            env={**base.env, "KUBE_ROUTER_CNI_CONF_FILE": f"{k.CNI_CONF.path}/{_CONF}"},
            mounts=[*base.mounts, *mounts],
        )
        return [*_account(), *secrets, k.daemon_set(_NAME, [router])]

    def commitments(self, facts: Facts) -> Mapping[str, str]:
        return {"cni.overlay": self.overlay}  # Running pods would keep the old MTU.

    def warnings(self, facts: Facts) -> Iterable[str]:
        if self.overlay != "none" and facts.fabric.shared_kernel:
            yield (
                f"cni.overlay: {self.overlay} needs modules that {facts.platform} machines cannot "
                f"load; run `sudo modprobe -a {' '.join(_TUNNEL_MODULES[self.overlay])}` on this "
                "host first"
            )

    def _flags(self, facts: Facts) -> dict[str, object]:
        flags: dict[str, object] = {
            "run-router": True,
            "cluster-asn": self.asn,
            "bgp-graceful-restart": True,  # Routes outlast a restart of the agent.
            "auto-mtu": False,  # It would copy the link's, whatever the tunnel takes.
            "disable-source-dest-check": False,  # It would call AWS.
            "enable-overlay": self.overlay != "none",
            "advertise-cluster-ip": self.advertise_services,
        }
        if self.overlay != "none":
            flags |= {"overlay-type": "full", "overlay-encap": self.overlay}
        if facts.families[0] == 6:
            flags["router-id"] = "generate"
        if self.peers:
            for flag, key in (("ips", "address"), ("asns", "asn"), ("ports", "port")):
                flags[f"peer-router-{flag}"] = ",".join(str(getattr(p, key)) for p in self.peers)
            flags["peer-router-multihop-ttl"] = self.peer_hops
        return flags

    def problems(self, facts: Facts) -> Iterator[str]:
        if self.overlay != "none" and 6 in facts.families:
            yield f"cni.overlay: {self.overlay} is offered for IPv4 only; use none, or flannel"
        if self.advertise_services and not self.peers:
            yield "cni.advertiseServices: true has no router to tell; list some under `cni.peers`"
        family = facts.families[0]
        for address, count in Counter(each.address for each in self.peers).items():
            if count > 1:
                yield f"cni.peers: {address} is listed {count} times; list it once"
            if address.version != family:
                yield (
                    f"cni.peers: {address}: nodes peer from their first address, which is "
                    f"IPv{family}; give the router's IPv{family} address"
                )
            if facts.tunnel:
                yield f"cni.peers: {address} cannot reach nodes on `underlay`; remove one of them"


class KubeRouterPolicy(Part):
    kind: Literal["kube-router"] = "kube-router"
    version: Release = Field(default=_VERSION, description="Its image's version.")

    def needs(self, facts: Facts) -> Needs:
        return Needs(kernel_modules=_MODULES, images=(_image(self.version),))

    def objects(self, facts: Facts) -> Sequence[Object]:
        firewall = _agent(self.version, facts, {"run-router": False, "enable-cni": False})
        return [*_account(), k.daemon_set(_NAME, [firewall])]


def _account() -> list[k.Json]:
    rules = [
        k.rule(["endpoints", "namespaces", "nodes", "pods", "services"]),
        k.rule(["endpointslices"], group="discovery.k8s.io"),
        k.rule(["networkpolicies"], group="networking.k8s.io"),
    ]
    return k.account(_NAME, rules)


def _image(version: str) -> str:
    return f"docker.io/cloudnativelabs/kube-router:v{version}"


def _agent(version: str, facts: Facts, flags: Mapping[str, object]) -> k.Container:
    """kube-router as it enforces policy, with `flags` for anything more."""
    chosen = {
        "run-firewall": True,
        "run-service-proxy": False,
        "service-cluster-ip-range": ",".join(map(str, facts.services)),
        **{f"enable-ipv{family}": family in facts.families for family in (4, 6)},
        **flags,
    }
    health = {"httpGet": {"host": "127.0.0.1", "path": "/healthz", "port": 20244}}
    return k.Container(
        _NAME,
        _image(version),
        ["/usr/local/bin/kube-router", *(f"--{f}={str(v).lower()}" for f, v in chosen.items())],
        env={"NODE_NAME": k.pod_field("spec.nodeName"), **k.api_environment(facts)},
        mounts=[k.MODULES, k.XTABLES_LOCK],
        security=k.PRIVILEGED,
        requests={"cpu": "100m", "memory": "100Mi"},
        more={"livenessProbe": health | {"initialDelaySeconds": 30, "timeoutSeconds": 5}},
    )


def _encoded(router: Router) -> str:
    return b64encode((router.password or SecretStr("")).get_secret_value().encode()).decode()
