"""The `vagrant` platform: virtual machines on this computer, by libvirt or VirtualBox."""

import platform
import re
import zlib
from collections.abc import Iterable, Mapping
from ipaddress import ip_network
from typing import Literal

from pydantic import Field

import kubeloft
from kubeloft.features.api_address.spec import ApiAddress
from kubeloft.model import Address, Line, Network, Word
from kubeloft.needs import Capabilities, Facts
from kubeloft.platforms.common import machines
from kubeloft.platforms.common.spec import KeyedPlatformSpec
from kubeloft.spec.pools import MachineSpec

BOXES = {
    "ubuntu-24.04": "bento/ubuntu-24.04",
    "debian-12": "debian/bookworm64",
    "debian-13": "bento/debian-13",
}
DEFAULT_IMAGES = {"libvirt": "debian-12", "virtualbox": "ubuntu-24.04"}
# The host has the first address, and VirtualBox's DHCP server those from the hundredth on.
_FIRST, _LAST = 10, 99
_HOST_ONLY = ip_network("192.168.56.0/21")
_FIRST_LINKS = {"libvirt": ip_network("192.168.121.0/24"), "virtualbox": ip_network("10.0.2.0/24")}
_BOX = r"\w[-\w.]*/[-\w.]+|\w+://\S+"
_ONE_HOST = "all machines are on this computer"
_UNSUPPORTED = {
    "diskGb": "the box decides the disk's size",
    "spot": _ONE_HOST,
    "tags": "Vagrant has no tags",
    "zones": _ONE_HOST,
    "zone": _ONE_HOST,
}


def span(nodes: Network) -> tuple[Address, Address]:
    """The first and the last address for machines."""
    return nodes[_FIRST], nodes[min(_LAST, nodes.num_addresses - 2)]


class Vagrant(KeyedPlatformSpec):
    kind: Literal["vagrant"] = "vagrant"
    provider: Word[Literal["libvirt", "virtualbox"]] = Field(description="Vagrant's provider.")
    image: Line | None = Field(
        default=None, description="A box's name or URL, for every pool that names none."
    )
    size: Line | None = Field(default=None, description="CPUs by GiB of memory. Default: `2x2`.")
    api_address: ApiAddress = Field(
        default_factory=ApiAddress, description="Default: a balancer on each node."
    )

    def capabilities(self, name: str, nodes: tuple[Network, ...]) -> Capabilities:
        # By name, so that two stacks on one computer seldom need a range chosen for them.
        default = ip_network(f"192.168.{56 + zlib.crc32(name.encode()) % 8}.0/24")
        return Capabilities(
            protocols=(*Capabilities.protocols, "vrrp"),
            routed_pods=True,
            balancer=False,
            persistent_disks=False,
            node_ranges=(default,),
        )

    def machine_defaults(self) -> MachineSpec:
        arm = platform.machine() in ("aarch64", "arm64")
        return MachineSpec(size=self.size, image=self.image, arch="arm64" if arm else None)

    def own_api(self) -> ApiAddress:
        return self.api_address

    def fixed(self) -> Mapping[str, str]:
        return {"provider": self.provider}

    def problems(self, facts: Facts) -> Iterable[str]:
        link = _FIRST_LINKS[self.provider]
        for key in ("nodes", "pods", "services"):
            for each in getattr(facts, key):
                if each.overlaps(link):
                    yield (
                        f"network.{key}: {each} overlaps {link}, which {self.provider} gives each "
                        "machine's first interface; move it to a free range"
                    )
        if (floating := self.api_address.floating) == facts.nodes[0].network_address + 1:
            yield f"platform.apiAddress: {floating} is this computer's; choose another"

    def warnings(self, facts: Facts) -> Iterable[str]:
        nodes = facts.nodes[0]
        if self.provider != "libvirt" and not (nodes[0] in _HOST_ONLY and nodes[-1] in _HOST_ONLY):
            yield (
                f"network.nodes: {nodes} is outside {_HOST_ONLY}; VirtualBox refuses it unless "
                "/etc/vbox/networks.conf allows it"
            )

    def spec_problems(self, name: str, spec: "kubeloft.ClusterSpec") -> Iterable[str]:
        yield from machines.unsupported(spec, _UNSUPPORTED)
        yield from machines.shape_problems(spec)
        count = sum(len(pool.members()) for pool in spec.pools.values())
        size = spec.network.nodes[0].num_addresses if spec.network.nodes else 256
        # One address may be the API's, and a replacement starts before the old machine is deleted.
        if count > (most := max(0, min(_LAST, size - 2) - _FIRST) // 2):
            yield (
                f"pools: {count} nodes pass the {most} that Vagrant's network holds; "
                "use fewer, or give network.nodes a /25 or more"
            )
        if (balancer := spec.addons.load_balancer) and most:
            nodes = (spec.network.nodes or self.capabilities(name, ()).node_ranges)[0]
            yield from balancer.node_problems(spec)
            yield from balancer.clashes("this computer", nodes[1])
            yield from balancer.clashes("the machines' addresses", *span(nodes))
            yield from balancer.api_clashes(self.api_address)
        for place, layer in machines.layers(spec):
            image = getattr(layer, "image", None)
            if image and not (image in BOXES or re.fullmatch(_BOX, image)):
                yield (
                    f"{place}.image: {image!r} names no box; write {', '.join(BOXES)}, a name "
                    "such as owner/box, or a box's URL"
                )
