"""Runs of addresses, written as `first-last`, as a CIDR or as one address."""

import re
from dataclasses import dataclass
from ipaddress import ip_address, ip_network, summarize_address_range
from typing import Annotated, Any, Self

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from kubeloft.model import Address, Network

_EXPECTED = "expected a span such as 10.0.0.200-10.0.0.220, a CIDR or one address"


@dataclass(frozen=True)
class Span:
    first: Address
    last: Address

    @classmethod
    def of(cls, network: Network) -> Self:
        return cls(network[0], network[-1])

    def __str__(self) -> str:
        return str(self.first) if self.size == 1 else f"{self.first}-{self.last}"

    @property
    def version(self) -> int:
        return self.first.version

    @property
    def size(self) -> int:
        return int(self.last) - int(self.first) + 1

    @property
    def networks(self) -> tuple[Network, ...]:
        return tuple(summarize_address_range(self.first, self.last))

    def shared(self, other: "Span") -> int:
        """How many addresses are in both."""
        if self.version != other.version:
            return 0
        first, last = max(int(self.first), int(other.first)), min(int(self.last), int(other.last))
        return max(0, last - first + 1)

    def within(self, network: Network) -> bool:
        return self.first in network and self.last in network


def _parse(value: Any) -> Span:
    if isinstance(value, Span):
        return value
    text = str(value).strip()
    if "%" in text:  # Python would take an IPv6 zone.
        raise ValueError(_EXPECTED)
    if "/" in text:
        return _cidr(text)
    try:
        first, *more = (
            ip_address(each.strip()) for each in re.split("[-\u2013]", text, maxsplit=1)
        )
    except ValueError:
        raise ValueError(_EXPECTED) from None
    last = more[0] if more else first
    if first.version != last.version:
        raise ValueError("its ends differ in address family; list each family on its own")
    if int(first) > int(last):
        raise ValueError(f"it runs backwards; write {last}-{first}")
    return Span(first, last)


def _cidr(text: str) -> Span:
    try:
        network = ip_network(text, strict=False)
    except ValueError:
        raise ValueError(_EXPECTED) from None
    if (written := ip_address(text.partition("/")[0])) != network[0]:
        raise ValueError(f"has host bits set; write {written} alone, or all of {network}")
    return Span.of(network)


SpanText = Annotated[
    Span, PlainValidator(_parse), PlainSerializer(str), WithJsonSchema({"type": "string"})
]
