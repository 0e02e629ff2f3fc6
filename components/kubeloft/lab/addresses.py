"""Who has which address. A slot is an offset that is the same in each of a lab's ranges."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from ipaddress import ip_network

from kubeloft.errors import KubeloftError

GATEWAY = 1
HOST = 2
FIRST_MACHINE = 10


def at(cidr: str, slot: int) -> str:
    return str(ip_network(cidr)[slot])


def with_prefix(cidr: str, slot: int) -> str:
    return f"{at(cidr, slot)}/{ip_network(cidr).prefixlen}"


def mac(slot: int, bridge: int = 0) -> str:
    return (bytes([2, bridge]) + slot.to_bytes(4)).hex(":")


def family(address: str) -> str:
    """Return nftables' word for the family of an address or range."""
    return "ip6" if ":" in address else "ip"


def checked(ranges: Sequence[str]) -> list[str]:
    try:
        networks = [ip_network(cidr) for cidr in ranges]
    except ValueError as error:
        raise KubeloftError(f"network.nodes: {error}; give a range like 10.213.0.0/24.") from None
    if not networks or len({network.version for network in networks}) < len(networks):
        raise KubeloftError(f"network.nodes: {list(ranges)} must be one range per address family.")
    for network in networks:
        if network.num_addresses < FIRST_MACHINE + 2:
            raise KubeloftError(
                f"network.nodes: {network} has no room for machines, which start at its tenth "
                "address; give a larger range."
            )
    return [str(network) for network in networks]


def next_slot(
    ranges: Sequence[str], last: int, taken: Collection[int], reserved: Sequence[str] = ()
) -> int:
    """Allocate round-robin, so that a freed address is reused as late as possible."""
    end = min(2**32, *(ip_network(cidr).num_addresses - 1 for cidr in ranges))
    start = max(last + 1, FIRST_MACHINE)
    closed = [*slots(ranges, reserved), *(range(each, each + 1) for each in taken)]
    # Not one by one: a reserved IPv6 range may hold billions.
    for slot in (start, FIRST_MACHINE):
        for each in sorted(closed, key=lambda each: each.start):
            slot = each.stop if slot in each else slot
        if slot < end:
            return slot
    raise KubeloftError(f"network.nodes: {', '.join(ranges)} is full; give a larger range.")


def slots(ranges: Sequence[str], parts: Sequence[str]) -> list[range]:
    """The slots that give a machine an address in one of `parts`."""
    return [
        range(int(part[0]) - int(whole[0]), int(part[-1]) - int(whole[0]) + 1)
        for whole in map(ip_network, ranges)
        for part in map(ip_network, parts)
        if whole.overlaps(part)
    ]


def refuse_overlap(ranges: Iterable[str], in_use: Mapping[str, str]) -> None:
    problems = [
        f"The range {cidr} overlaps {other} ({owner}); set `network.nodes` to a free range."
        for cidr in ranges
        for other, owner in in_use.items()
        if family(cidr) == family(other) and ip_network(cidr).overlaps(ip_network(other))
    ]
    if problems:
        raise KubeloftError(*problems)
