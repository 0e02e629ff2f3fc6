"""What the options of several pod networks have in common."""

from typing import Annotated, TypeVar

from pydantic import BeforeValidator

from kubeloft.model import Word

T = TypeVar("T")
# A choice of which one is `none`, for which people also write `false` or `off`.
OrOff = Annotated[
    Word[T], BeforeValidator(lambda value: "none" if value is False or value == "off" else value)
]

_OVER_UDP = {
    "flannel": "`cni.backend: vxlan`",
    "canal": "`cni.backend: vxlan`",
    "calico": "`cni.mode: vxlan`",
    "cilium": "`cni.mode: vxlan`, with no encryption or `wireguard`",
    "kube-router": "`cni.overlay: fou`",
    "none": "a mode of your network that tunnels over UDP",
}


def over_udp(kind: str) -> str:
    """The nearest choice that every platform carries."""
    return _OVER_UDP.get(kind, "`cni: flannel`, which tunnels over UDP")
