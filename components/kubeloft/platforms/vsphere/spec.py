"""The `vsphere` platform: clones of a template, in a cluster that vCenter manages."""

import re
from collections.abc import Iterable, Mapping
from ipaddress import IPv4Address
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainSerializer, WithJsonSchema

import kubeloft
from kubeloft.features.api_address.spec import ApiAddress
from kubeloft.model import Ip, Line, Many, Network, Whole
from kubeloft.needs import Capabilities
from kubeloft.platforms.common import machines
from kubeloft.platforms.common.spec import KeyedPlatformSpec
from kubeloft.spec.pools import MachineSpec

_ONE_CLUSTER = "all machines are in platform.cluster"
_UNSUPPORTED = {
    "spot": "vSphere has no spot capacity",
    "tags": "kubeloft sets no vSphere tags",
    "zones": _ONE_CLUSTER,
    "zone": _ONE_CLUSTER,
}


def _span(value: Any) -> tuple[IPv4Address, IPv4Address]:
    ends = value if isinstance(value, list | tuple) else re.split("[-\u2013]", str(value))
    try:
        first, last = sorted(IPv4Address(str(each).strip()) for each in ends)
    except ValueError:
        raise ValueError("expected two IPv4 addresses, such as 10.0.0.100-10.0.0.149") from None
    return first, last


Span = Annotated[
    tuple[IPv4Address, IPv4Address],
    BeforeValidator(_span),
    PlainSerializer(lambda ends: f"{ends[0]}-{ends[1]}"),
    WithJsonSchema({"type": "string"}),
]


class VSphere(KeyedPlatformSpec, MachineSpec):
    kind: Literal["vsphere"] = "vsphere"
    datacenter: Line = Field(description="The datacenter's name.")
    cluster: Line = Field(description="The compute cluster's name or path.")
    datastore: Line = Field(description="One that all the cluster's hosts share.")
    network: Line = Field(description="The port group whose range is `network.nodes`.")
    resource_pool: Line | None = Field(
        default=None, description="A pool's path below the cluster. Default: its root."
    )
    folder: Line | None = Field(default=None, description="An existing folder for the machines.")
    image: Line = Field(description="The template's name or path, for every pool that names none.")
    size: Line | None = Field(
        default=None, description="CPUs by GiB of memory. Default: `2x4`, and `4x8` for workers."
    )
    addresses: Span = Field(
        description="Free addresses, as `first-last`: at least two for each node."
    )
    gateway: Ip = Field(description="The machines' default route.")
    nameservers: Many[Ip] = Field(
        default=(), max_length=3, description="The resolvers of each new machine."
    )
    api_address: ApiAddress = Field(
        default_factory=ApiAddress, description="Default: a balancer on each node."
    )
    anti_affinity: bool = Field(
        default=True,
        description="Have DRS keep control-plane nodes, and etcd nodes, on different hosts.",
    )
    firewall: bool = Field(
        default=True, description="Close the cluster's ports to other machines, on each node."
    )
    mtu: Whole = Field(default=1500, ge=1280, le=9000, description="Of the port group.")

    def capabilities(self, name: str, nodes: tuple[Network, ...]) -> Capabilities:
        return Capabilities(
            mtu=self.mtu,
            protocols=(*Capabilities.protocols, "vrrp"),
            routed_pods=True,
            balancer=False,
            guarded_nodes=self.firewall,
        )

    def own_api(self) -> ApiAddress:
        return self.api_address

    def fixed(self) -> Mapping[str, str]:
        keys = ("datacenter", "cluster", "datastore", "network", "mtu")
        return {key: str(getattr(self, key)) for key in keys}

    def spec_problems(self, name: str, spec: "kubeloft.ClusterSpec") -> Iterable[str]:
        yield from machines.unsupported(spec, _UNSUPPORTED)
        yield from machines.shape_problems(spec)
        if balancer := spec.addons.load_balancer:
            yield from balancer.node_problems(spec)
            yield from balancer.clashes("platform.addresses", *self.addresses)
            yield from balancer.clashes("platform.gateway", self.gateway)
            yield from balancer.api_clashes(self.api_address)
        if not self.nameservers and spec.network.dns_upstreams is None:
            yield (
                "platform.nameservers: missing, and the machines get none by DHCP; list your "
                "resolvers, or set `network.dnsUpstreams: []` if there is none"
            )
        if not spec.network.nodes or (nodes := spec.network.nodes[0]).version != 4:
            return
        first, last = self.addresses
        shown = f"platform.addresses: {first}-{last}"

        def is_host(address: Any) -> bool:
            return address in nodes and address not in (nodes[0], nodes[-1])

        def is_ours(address: Any) -> bool:
            return isinstance(address, IPv4Address) and first <= address <= last

        if not (is_host(first) and is_host(last)):
            yield f"{shown} must lie among the hosts of network.nodes: {nodes}; correct either"
        if not is_host(self.gateway):
            yield f"platform.gateway: {self.gateway} is not in network.nodes: {nodes}; correct it"
        elif is_ours(self.gateway):
            yield f"{shown} holds platform.gateway: {self.gateway}; choose a span without it"
        if self.api_address.floating == self.gateway:
            yield f"platform.apiAddress: {self.gateway} is the gateway; choose a free address"
        count = sum(len(pool.members()) for pool in spec.pools.values())
        if int(last) - int(first) + 1 - is_ours(self.api_address.floating) < 2 * count:
            yield (
                f"{shown} is too short; {count} nodes need {2 * count} addresses, since a "
                "machine's successor starts before it goes"
            )
