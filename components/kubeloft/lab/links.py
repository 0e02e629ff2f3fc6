"""A lab's namespace, its bridges, and the veth pairs to the host and to machines."""

import json
import os
from collections.abc import Iterator, Sequence
from ipaddress import ip_network
from pathlib import Path

from kubeloft.lab import addresses, system
from kubeloft.lab.state import Lab, Machine, Network

# Each of these belongs to the lab's own namespace.
_SYSCTLS = (
    "net.bridge.bridge-nf-call-iptables=1",
    "net.bridge.bridge-nf-call-ip6tables=1",
    "net.ipv4.icmp_ratelimit=0",
    "net.ipv6.icmp.ratelimit=0",
    "net.ipv4.ip_unprivileged_port_start=0",
    "net.ipv4.ip_forward=1",
    "net.ipv6.conf.all.forwarding=1",
    "net.ipv6.conf.all.disable_ipv6=0",
    "net.ipv6.conf.default.accept_dad=0",
)


def enter(lab: Lab) -> tuple[str, str]:
    """Return the prefix that runs a command in the lab's namespace."""
    return ("nsenter", f"--net={lab.namespace}")


def exists(lab: Lab) -> bool:
    """A restart of the host leaves the file, but no namespace mounted on it."""
    namespaces = Path("/proc/self/ns/net").stat().st_dev
    return lab.namespace.exists() and lab.namespace.stat().st_dev == namespaces


def ensure(lab: Lab, network: Network) -> None:
    if not exists(lab):
        if not Path("/proc/sys/net/bridge").exists():
            system.run("modprobe", "br_netfilter")
        lab.namespace.touch()
        system.run("unshare", f"--net={lab.namespace}", "true")
    up = _links("up")
    for bridge, ranges in enumerate([network.ranges, *([cidr] for cidr in network.seconds)]):
        if lab.host_link(bridge) not in up:
            _make_bridge(lab, bridge, ranges)


def _make_bridge(lab: Lab, bridge: int, ranges: Sequence[str]) -> None:
    """The host's link comes up last, so it shows that all the rest is there."""
    link, name = lab.host_link(bridge), f"br{bridge}"
    system.run(*enter(lab), "sysctl", "-qew", *_SYSCTLS)
    system.run("ip", "link", "delete", link, check=False)
    # Without an address of its own, a bridge takes that of its lowest port.
    mac = addresses.mac(addresses.GATEWAY, bridge)
    add = ("ip", "link", "add", name, "address", mac, "type", "bridge", "mcast_snooping", "0")
    system.run(*enter(lab), *add, check=False)
    _ip(
        enter(lab),
        "link set lo up",
        *_addresses(name, [] if bridge else ranges, addresses.GATEWAY),
        f"link set {name} up",
        f"link add host{bridge} type veth peer name {link} "
        f"address {addresses.mac(addresses.HOST, bridge)} netns {os.getpid()}",
        f"link set host{bridge} master {name} up",
    )
    own = f"net.ipv6.conf.{link}"
    system.run("sysctl", "-qew", f"{own}.accept_ra=0", f"{own}.disable_ipv6=0")
    _ip((), *_addresses(link, ranges, addresses.HOST), f"link set {link} up")


def remove(lab: Lab) -> None:
    # By name: the kernel frees a namespace, and its links, only some time after its last user.
    for link in _links():
        if link.startswith(lab.host_link(0).removesuffix("0")):
            system.run("ip", "link", "delete", link)
    if exists(lab):
        system.run("umount", "--lazy", lab.namespace)
    # This also detaches the copies of the mount in other mount namespaces.
    lab.namespace.unlink(missing_ok=True)


def plug(lab: Lab, network: Network, machine: Machine, pid: int) -> None:
    unplug(lab, machine)
    interfaces = [(0, network.ranges, machine.slot)]
    if machine.second:
        bridge = network.seconds.index(machine.second) + 1
        interfaces.append((bridge, [machine.second], machine.second_slot))
    outside, inside = [], ["link set lo up"]
    for index, (bridge, ranges, slot) in enumerate(interfaces):
        port, mac = _ports(machine)[index], addresses.mac(slot, bridge)
        outside.append(f"link add {port} type veth peer name eth{index} address {mac} netns {pid}")
        outside.append(f"link set {port} master br{bridge} up")
        inside += [*_addresses(f"eth{index}", ranges, slot), f"link set eth{index} up"]
    inside += [f"route add default via {gateway}" for gateway in network.at(addresses.GATEWAY)]
    _ip(enter(lab), *outside)
    _ip(("nsenter", f"--target={pid}", "--net"), *inside)


def unplug(lab: Lab, machine: Machine) -> None:
    for port in _ports(machine):
        system.run(*enter(lab), "ip", "link", "delete", port, check=False)


def switch(lab: Lab, machine: Machine, state: str) -> None:
    _ip(enter(lab), *(f"link set {port} {state}" for port in _ports(machine)))


def host_routes(lab: Lab) -> dict[str, str]:
    """Return the ranges that the host routes elsewhere than to this lab."""
    own = lab.host_link(0).removesuffix("0")
    found = {}
    for version in ("-4", "-6"):
        for route in json.loads(system.run("ip", "-json", version, "route") or "[]"):
            device = route.get("dev", "no device")
            # VPN clients write the default route as two halves.
            everywhere = route["dst"] == "default" or ip_network(route["dst"]).prefixlen <= 1
            if not everywhere and not device.startswith(own):
                found[route["dst"]] = f"this host's route on {device}"
    return found


def _ports(machine: Machine) -> list[str]:
    return [f"m{machine.slot}", *([f"s{machine.slot}"] if machine.second else [])]


def _addresses(device: str, ranges: Sequence[str], slot: int) -> Iterator[str]:
    for cidr in ranges:
        at_once = " nodad" if ":" in cidr else ""
        yield f"address replace {addresses.with_prefix(cidr, slot)} dev {device}{at_once}"


def _links(*selector: str) -> list[str]:
    links = json.loads(system.run("ip", "-json", "link", "show", *selector))
    return [link["ifname"] for link in links if link]


def _ip(prefix: Sequence[str], *commands: str) -> None:
    system.run(*prefix, "ip", "-batch", "-", stdin="\n".join([*commands, ""]))
