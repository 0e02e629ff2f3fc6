"""Cilium, from its upstream chart."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Literal

from pydantic import Field

from kubeloft.cni.compatibility import Versioned
from kubeloft.cni.objects import NAMESPACE, secret
from kubeloft.model import OrOff, Word
from kubeloft.needs import API_PORT, Facts, Flow, FromPki, Needs, Object, Release
from kubeloft.pki import Pki
from kubeloft.versions import Chart

# Each line's chart, and the Envoy tag that the chart names.
_PINS = {
    "1.19": ("1.19.6", "v1.36.9-1782267392-edeb3f2af56c37c407efa1f63f0b32f595399bbc"),
    "1.20": ("1.20.0", "v1.37.5-1782911245-7cffc778c923f68a77954a53b1a98d6b5353f004"),
}
_TUNNEL_PORTS = {"vxlan": 8472, "geneve": 6081}
_ENCRYPTION_OVERHEAD = {"none": 0, "wireguard": 95, "ipsec": 77}
_MODULES = ("vxlan", "geneve", "wireguard")


class Cilium(Versioned):
    product: ClassVar[str] = "Cilium"
    tested: ClassVar[Mapping[str, range]] = {"1.19": range(31, 35), "1.20": range(33, 37)}

    kind: Literal["cilium"] = "cilium"
    version: Literal["1.19", "1.20"] | None = Field(
        default=None, description="Cilium's. Default: the newest that fits Kubernetes."
    )
    mode: Word[Literal["vxlan", "geneve", "native"]] = Field(
        default="vxlan", description="A tunnel, or `native` routes on one L2 segment."
    )
    replace_kube_proxy: bool = Field(
        default=False, description="Serve Services with eBPF, and install no kube-proxy."
    )
    encryption: OrOff[Literal["none", "wireguard", "ipsec"]] = Field(
        default="none", description="For pod traffic between nodes."
    )

    def needs(self, facts: Facts) -> Needs:
        version, envoy = _PINS[self.line(facts)]
        tunnel = 0 if self.mode == "native" else 50 if facts.families[0] == 4 else 70
        return Needs(
            flows=tuple(self._flows()),
            kernel_modules=tuple(n for n in (self.mode, self.encryption) if n in _MODULES),
            mtu_overhead=tunnel + _ENCRYPTION_OVERHEAD[self.encryption],
            images=(f"quay.io/cilium/cilium:v{version}", f"quay.io/cilium/cilium-envoy:{envoy}"),
            other_images=(f"quay.io/cilium/operator-generic:v{version}",),
            charts=(self._chart(facts),),
            routed_pods=self.mode == "native",
            replaces_kube_proxy=self.replace_kube_proxy,
        )

    def objects(self, facts: Facts) -> Sequence[Object]:
        values = _common(facts) | self._routing(facts)
        values["kubeProxyReplacement"] = self.replace_kube_proxy
        if not self.replace_kube_proxy:  # Beside kube-proxy, Cilium serves no host ports.
            values["cni"] = {"chainingMode": "portmap"}
        if self.encryption != "none":
            values["encryption"] = {"enabled": True, "type": self.encryption}
        release = Release("cilium", NAMESPACE, self._chart(facts), values)
        return [_ipsec_keys(), release] if self.encryption == "ipsec" else [release]

    def commitments(self, facts: Facts) -> Mapping[str, str]:
        return {
            "cni.mode": self.mode,
            "cni.encryption": self.encryption,
            "cni.replaceKubeProxy": str(self.replace_kube_proxy).lower(),
        }

    def problems(self, facts: Facts) -> Iterable[str]:
        yield from super().problems(facts)
        if facts.fabric.shared_kernel:
            yield (
                f"cni: cilium loads eBPF programs, which machines on {facts.platform} may not; "
                "use flannel or kube-router there"
            )

    def _chart(self, facts: Facts) -> Chart:
        return Chart("https://helm.cilium.io", "cilium", _PINS[self.line(facts)][0])

    def _flows(self) -> Iterator[Flow]:
        yield Flow("tcp", 4240, reason="Cilium health checks")
        yield Flow("icmp", reason="Cilium health checks")
        if self.mode != "native":
            yield Flow("udp", _TUNNEL_PORTS[self.mode], reason=f"Cilium {self.mode}")
        if self.encryption == "wireguard":
            yield Flow("udp", 51871, reason="Cilium WireGuard")
        if self.encryption == "ipsec":
            yield Flow("esp", reason="Cilium IPsec")

    def _routing(self, facts: Facts) -> dict[str, Any]:
        if self.mode == "native":
            ranges = {f"ipv{each.version}NativeRoutingCIDR": str(each) for each in facts.pods}
            return {"routingMode": "native", "autoDirectNodeRoutes": True, **ranges}
        underlay = f"ipv{facts.families[0]}"
        return {"routingMode": "tunnel", "tunnelProtocol": self.mode, "underlayProtocol": underlay}


def _common(facts: Facts) -> dict[str, Any]:
    # By tag, like every other image: a mirror may hold one architecture, under another digest.
    image = {"image": {"useDigest": False}}
    alone = facts.control_plane_count + facts.worker_count == 1
    return {
        **image,
        "MTU": facts.link_mtu,  # Cilium subtracts its own overhead.
        "ipam": {"mode": "kubernetes"},  # Its default would ignore `network.pods`.
        "ipv4": {"enabled": 4 in facts.families},
        "ipv6": {"enabled": 6 in facts.families},
        "k8sServiceHost": facts.api_host,
        "k8sServicePort": API_PORT,
        "hubble": {"enabled": False},
        "rollOutCiliumPods": True,  # Or a changed setting would wait for a restart by hand.
        "envoy": {**image, "rollOutPods": True},
        "operator": {**image, "rollOutPods": True, "replicas": 1 if alone else 2},
    }


def _ipsec_keys() -> Object:
    def keys(pki: Pki) -> str:
        number = (pki.generation + 1) % 15 + 1  # From 1 to 15, and another for each new key.
        # "+" for a key per pair of nodes, algorithm, 128 bits of key with 32 of salt, ICV size.
        return f"{number}+ rfc4106(gcm(aes)) {pki.derive('cilium ipsec')[:20].hex()} 128"

    return secret("cilium-ipsec-keys", {"keys": FromPki(keys)})
