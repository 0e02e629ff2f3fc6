"""Values as Go's flag and JSON parsers read them."""

import re
from collections.abc import Iterable
from ipaddress import IPv6Address, ip_address, ip_network
from typing import Any

from kubeloft.model import Address, Network

SWITCHES = dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True)
SWITCHES |= dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), False)
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_SPAN = rf"([0-9]+\.?[0-9]*|\.[0-9]+)({'|'.join(_SECONDS)})"
_FLOAT = r"(?i)[-+]?(0x\S+|(\d[\d_]*\.?|\.\d)[\d_]*(e[-+]?\d+)?|inf|infinity|nan)"
_EXPECTED = {
    "bool": "true or false",
    "float": "a number",
    "duration": "a duration with a unit, such as 30s or 1h30m",
    "ip": "an IP address",
    "string": "text",
    "list": "a list",
    "object": "keys with values",
}
TYPES = (*_EXPECTED, "int32", "int64", "uint32", "uint64", "other")


def items(texts: Iterable[str]) -> list[str]:
    """The items of a flag that takes a list with commas, and may be repeated."""
    return [item for text in texts for item in text.split(",") if item]


def integer(text: str) -> int | None:
    # Go takes a leading zero for octal.
    try:
        return int(re.sub(r"^([-+]?)0(?=[0-9_])", r"\g<1>0o", text), 0) if text.isascii() else None
    except ValueError:
        return None


def seconds(text: str) -> float | None:
    if not re.fullmatch(rf"[-+]?(0|({_SPAN})+)", text):
        return None
    total = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_SPAN, text))
    return -total if text.startswith("-") else total


def address(text: str) -> Address | None:
    # Kubernetes lets the parts of an IPv4 address have leading zeros.
    try:
        found = ip_address(text if ":" in text else re.sub(r"\b0+(?=[0-9])", "", text))
    except ValueError:
        return None
    return (found.ipv4_mapped or found) if isinstance(found, IPv6Address) else found


def networks(texts: Iterable[str]) -> list[Network] | None:
    try:
        return [ip_network(each.strip(), strict=False) for each in texts]
    except ValueError:
        return None


def is_everywhere(host: str) -> bool:
    return host in ("", "0.0.0.0", "::")


def is_loopback(host: str) -> bool:
    return host in ("localhost", "127.0.0.1", "::1")


def host_and_port(text: str) -> tuple[str, str]:
    """Of `HOST:PORT`, `[HOST]:PORT` or a host alone."""
    found = re.fullmatch(r"\[(.*)\](?::(\d*))?|([^:]*):(\d*)", text)
    return (found[1] or found[3] or "", found[2] or found[4] or "") if found else (text, "")


def fits_flag(kind: str, text: str) -> bool:
    if "int" in kind:
        return (number := integer(text)) is not None and number in _span(kind)
    if kind == "float":
        return bool(re.fullmatch(_FLOAT, text))
    return {
        "bool": text in SWITCHES,
        "duration": seconds(text) is not None,
        "ip": not text or address(text) is not None,
    }.get(kind, True)


def fits_field(kind: str, value: Any) -> bool:
    if value is None:
        return True  # It stands for the default.
    number = isinstance(value, int | float) and not isinstance(value, bool)
    if "int" in kind:
        return number and value % 1 == 0 and int(value) in _span(kind)
    return {
        "bool": isinstance(value, bool),
        "float": number,
        "duration": isinstance(value, str) and seconds(value) is not None,
        "string": isinstance(value, str),
        "list": isinstance(value, list),
        "object": isinstance(value, dict),
    }.get(kind, True)


def expected(kind: str) -> str:
    if "int" in kind:
        return f"a whole number{' of 0 or more' if kind[0] == 'u' else ''} ({kind})"
    return _EXPECTED[kind]


def _span(kind: str) -> range:
    bits = int(kind.partition("int")[2])
    return range(2**bits) if kind[0] == "u" else range(-(2 ** (bits - 1)), 2 ** (bits - 1))
