"""A node's addresses as approve.sh reads them, which it compares as text."""

from collections.abc import Iterable
from ipaddress import ip_address

RECORD = "kubeloft-addresses-"  # Before a node's name: its ConfigMap in kube-system.


def listed(addresses: Iterable[str]) -> str:
    """As openssl prints them: IPv6 in capitals, with every group and no leading zero."""
    texts = (
        ":".join(f"{int(group, 16):X}" for group in each.exploded.split(":"))
        if each.version == 6
        else str(each)
        for each in map(ip_address, addresses)
    )
    return " ".join(dict.fromkeys(texts))
