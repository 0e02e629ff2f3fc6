"""Address ranges, DNS, and who may reach the nodes from outside."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, WithJsonSchema

from kubeloft.model import DOMAIN, Ip, Many, Range, Spec, Whole, Word, matching, word


def _ports(value: Any) -> Any:
    if isinstance(value, list | tuple):
        value = "-".join(map(str, value))
    found = re.fullmatch(r"\s*(\d{1,5})\s*(?:-\s*(\d{1,5})\s*)?", str(value), re.ASCII)
    if not found or not 1 <= int(found[1]) <= int(found[2] or found[1]) <= 65535:
        raise ValueError("expected a port from 1 to 65535, or a span such as 8000-8010")
    return int(found[1]), int(found[2] or found[1])


Ports = Annotated[
    tuple[int, int], BeforeValidator(_ports), WithJsonSchema({"type": ["integer", "string"]})
]
Domain = Annotated[
    str, BeforeValidator(word), matching(DOMAIN, "expected a DNS name such as cluster.local")
]


class Opening(Spec):
    port: Ports = Field(description="A port, or a span such as `8000-8010`.")
    protocol: Word[Literal["tcp", "udp"]] = Field(default="tcp", description="The protocol.")
    sources: Many[Range] = Field(min_length=1, description="Who may connect.")


class NetworkSpec(Spec):
    nodes: Many[Range] = Field(
        default=(), description="The machines' range, one per family. Default: the platform's."
    )
    pods: Many[Range] = Field(
        default=(),
        description="The pods' range, one per family. Default: `10.244.0.0/16`, `fd00:244::/56`.",
    )
    services: Many[Range] = Field(
        default=(),
        description="Services' range, one per family. Default: `10.96.0.0/12`, `fd00:96::/108`.",
    )
    node_prefix: Whole = Field(
        default=24, ge=8, le=28, description="The prefix length of each node's IPv4 pod range."
    )
    node_prefix_v6: Whole = Field(default=64, ge=48, le=124, description="The same for IPv6.")
    dns_domain: Domain = Field(default="cluster.local", description="The cluster's DNS domain.")
    dns_address: Ip | None = Field(
        default=None, description="The DNS Service's address. Default: the tenth in `services`."
    )
    dns_upstreams: Many[Ip] | None = Field(
        default=None,
        max_length=3,
        description="Resolvers for outside names; `[]` for none. Default: each node's own.",
    )
    non_masquerade: Many[Range] = Field(
        default=(), description="Destinations that see a pod's own address, not its node's."
    )
    admin_access: Many[Range] = Field(
        default=(), description="Who may reach SSH and the API. Required on clouds."
    )
    node_port_access: Many[Range] = Field(
        default=(), description="Who may reach NodePorts. Default: no one; on `local`, you."
    )
    ingress: Many[Opening] = Field(
        default=(), description="Ports to open on the nodes that run workloads."
    )
