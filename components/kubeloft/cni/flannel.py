"""Flannel, with the portmap plugin for host ports."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from kubeloft.cni import objects as k
from kubeloft.cni.compatibility import Build
from kubeloft.model import Many, Port, Release, Word, matching
from kubeloft.needs import Facts, Flow, Needs, Object, Part

VERSION = "0.28.9"
PLUGIN_VERSION = "1.9.1-flannel3"
_NAME = "kube-flannel"
_PORTS = {"vxlan": 8472, "wireguard": 51820, "udp": 8285}
_OVERHEAD = {"vxlan": 50, "host-gw": 0, "wireguard": 80, "udp": 28}
_MODULES = {"vxlan": ("vxlan",), "wireguard": ("wireguard",), "udp": ("tun",)}
# A node turns Ready once it has a CNI configuration, so that waits until flanneld has its range.
_START = """/opt/bin/flanneld --ip-masq --kube-subnet-mgr {flags} &
agent=$!
trap 'kill $agent; wait $agent; exit' TERM
until [ -s /run/flannel/subnet.env ]; do kill -0 $agent || exit 1; sleep 0.1; done
{configure} && wait $agent"""

Interface = Annotated[
    str, matching(r"[A-Za-z0-9][-\w.]{0,14}", "expected an interface's name, such as eth1")
]


class Flannel(Part):
    kind: Literal["flannel"] = "flannel"
    backend: Word[Literal["vxlan", "host-gw", "wireguard", "udp"]] = Field(
        default="vxlan", description="How pod packets travel between nodes."
    )
    port: Port | None = Field(
        default=None,
        description="The tunnel's UDP port. Default: 8472 for vxlan, 8285 for udp, 51820 for "
        "wireguard, whose IPv6 tunnel takes the next.",
    )
    interface: Many[Interface] = Field(
        default=(),
        description="Interfaces to try, in order. Default: the one with the node's address.",
    )
    version: Release = Field(default=VERSION, description="Its image's version.")
    plugin_version: Build = Field(
        default=PLUGIN_VERSION, description="That of its CNI plugin's image."
    )

    @property
    def image(self) -> str:
        return f"ghcr.io/flannel-io/flannel:v{self.version}"

    @property
    def plugin_image(self) -> str:
        return f"ghcr.io/flannel-io/flannel-cni-plugin:v{self.plugin_version}"

    def needs(self, facts: Facts) -> Needs:
        ports = sorted({self._port(family) for family in facts.families} - {0})
        return Needs(
            flows=tuple(Flow("udp", port, reason=f"Flannel {self.backend}") for port in ports),
            kernel_modules=_MODULES.get(self.backend, ()),
            mtu_overhead=_OVERHEAD[self.backend] + self._extra_overhead(facts),
            images=(self.image, self.plugin_image),
            routed_pods=self.backend == "host-gw",
        )

    def objects(self, facts: Facts, cni_conf: k.Mount = k.CNI_CONF) -> Sequence[Object]:
        """`cni_conf` is the volume into which Flannel writes its CNI configuration."""
        rules = [k.rule(["nodes"]), k.rule(["nodes/status"], ["patch"])]
        copy = ["cp", "-f", "/flannel", f"{k.CNI_BIN.path}/flannel"]
        plugin = k.Container("plugin", self.plugin_image, copy, mounts=[k.CNI_BIN])
        agent = self._agent(facts, cni_conf)
        return [*k.account(_NAME, rules), k.daemon_set(_NAME, [agent], [plugin])]

    def commitments(self, facts: Facts) -> Mapping[str, str]:
        return {"cni.backend": self.backend}

    def warnings(self, facts: Facts) -> Iterable[str]:
        if self.backend == "wireguard" and facts.fabric.shared_kernel:
            yield (
                f"cni.backend: wireguard needs a module that {facts.platform} machines cannot "
                "load; run `sudo modprobe wireguard` on this host first"
            )

    def settings(self, facts: Facts) -> dict[str, Any]:
        """flanneld's `net-conf.json`."""
        mtu = facts.link_mtu - self._extra_overhead(facts)  # Flannel subtracts its own overhead.
        backends: dict[str, dict[str, int]] = {
            "vxlan": {"Port": self._port(), "MTU": mtu},
            "wireguard": {"ListenPort": self._port(), "ListenPortV6": self._port(6), "MTU": mtu},
            "udp": {"Port": self._port()},
        }
        ranges = {each.version: str(each) for each in facts.pods}
        return {
            **{"Network" if family == 4 else "IPv6Network": r for family, r in ranges.items()},
            **{f"EnableIPv{family}": family in ranges for family in (4, 6)},
            "Backend": {"Type": self.backend, **backends.get(self.backend, {})},
        }

    def _port(self, family: int = 4) -> int:
        if self.backend == "host-gw":
            return 0
        return (self.port or _PORTS[self.backend]) + (self.backend == "wireguard" and family == 6)

    def _extra_overhead(self, facts: Facts) -> int:
        """Flannel allows 50 bytes for VXLAN even over IPv6, whose header is 20 longer."""
        return 20 if self.backend == "vxlan" and 6 in facts.families else 0

    def _agent(self, facts: Facts, cni_conf: k.Mount) -> k.Container:
        # forceAddress: a Node that registers anew gets another range, and its bridge must follow.
        delegate = {"hairpinMode": True, "isDefaultGateway": True, "forceAddress": True}
        texts = {
            "net-conf.json": json.dumps(self.settings(facts)),
            "cni.json": k.conflist("cbr0", {"type": "flannel", "delegate": delegate}, "0.3.1"),
        }
        config = k.Mount.files("config", "/etc/kube-flannel", texts)
        mounts = [config, cni_conf, k.Mount.host("run", "/run/flannel"), k.XTABLES_LOCK]
        if self.backend == "udp":  # runc lets any container open it, so no privilege is needed.
            mounts.append(k.Mount.host("tun", "/dev/net/tun", "CharDevice"))
        start = _START.format(
            configure=k.install(f"{config.path}/cni.json", "10-flannel.conflist"),
            flags=self._link_flags(facts),
        )
        return k.Container(
            "flannel",
            self.image,
            ["sh", "-c", start],
            env={
                "NODE_NAME": k.pod_field("spec.nodeName"),
                "IPS": k.pod_field("status.hostIPs"),
                **k.api_environment(facts),
            },
            mounts=mounts,
            security=k.NET_ADMIN,
            requests={"cpu": "100m", "memory": "50Mi"},
        )

    def _link_flags(self, facts: Facts) -> str:
        """Flannel's own default is the default route's interface, which may be another."""
        if self.interface:
            return " ".join(f"--iface={each}" for each in self.interface)
        own = dict(zip(facts.families, ("${IPS%,*}", "${IPS#*,}"), strict=False))
        if len(own) == 2:
            return f'--iface="{own[4]}" --public-ipv6="{own[6]}"'
        if 6 in own:
            # `--iface` would count it as an IPv4 address too, which host-gw then takes for NAT.
            return '--iface-regex="^$IPS\\$"'
        return '--iface="${IPS%,*}"'

    def problems(self, facts: Facts) -> Iterator[str]:
        if self.backend == "host-gw" and self.port:
            yield f"cni.port: {self.port}: host-gw has no tunnel; remove it, or use vxlan"
        if self.backend == "wireguard" and self._port(6) > 65535:
            yield f"cni.port: {self.port} leaves no port after it for IPv6; choose a lower one"
        if self.backend == "udp" and 6 in facts.families:
            yield "cni.backend: udp carries IPv4 only; use vxlan, host-gw or wireguard"
        if self.backend == "udp" and "arm64" in facts.arches:
            yield "cni.backend: udp is built for amd64 only, and a pool is arm64; use vxlan"
        if self.interface and facts.tunnel:
            yield f"cni.interface: {self.interface[0]} would bypass `underlay`; remove one of them"
