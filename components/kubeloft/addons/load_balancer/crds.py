"""MetalLB's kinds. Its programs watch those of BGP too, and do not start without them.

The schemas hold only the defaults, so that a newer MetalLB's fields pass through.
"""

from collections.abc import Mapping

from kubeloft.cni.objects import Json

GROUP = "metallb.io"
_KINDS = {
    "bfdprofiles": "BFDProfile",
    "bgpadvertisements": "BGPAdvertisement",
    "bgppeers": "BGPPeer",
    "communities": "Community",
    "configurationstates": "ConfigurationState",
    "ipaddresspools": "IPAddressPool",
    "l2advertisements": "L2Advertisement",
    "servicebgpstatuses": "ServiceBGPStatus",
    "servicel2statuses": "ServiceL2Status",
}
PLURALS = tuple(_KINDS)
_DEFAULTS: Mapping[str, Mapping[str, int]] = {
    "BGPAdvertisement": {"aggregationLength": 32, "aggregationLengthV6": 128},
    "BGPPeer": {"peerPort": 179},
    "IPAddressPool": {"autoAssign": True},
}
_COLUMNS = {
    "IPAddressPool": {"Addresses": ".spec.addresses"},
    "ServiceL2Status": {
        "Namespace": ".status.serviceNamespace",
        "Service": ".status.serviceName",
        "Node": ".status.node",
    },
}
_OPEN = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def definitions() -> list[Json]:
    return [_definition(plural, kind) for plural, kind in _KINDS.items()]


def _definition(plural: str, kind: str) -> Json:
    # The programs look BGPPeer's older version up as they start, and then use only the newer.
    names = ["v1beta1", "v1beta2"] if kind == "BGPPeer" else ["v1beta1"]
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [_version(kind, each, stored=each == names[-1]) for each in names],
        },
    }


def _version(kind: str, name: str, *, stored: bool) -> Json:
    defaults = {
        field: {"type": "boolean" if isinstance(value, bool) else "integer", "default": value}
        for field, value in _DEFAULTS.get(kind, {}).items()
    }
    spec = _OPEN | ({"properties": defaults} if defaults else {})
    schema = {"type": "object", "properties": {"spec": spec, "status": _OPEN}}
    columns = [
        {"name": title, "type": "string", "jsonPath": path}
        for title, path in _COLUMNS.get(kind, {}).items()
    ]
    return {
        "name": name,
        "served": True,
        "storage": stored,
        "schema": {"openAPIV3Schema": schema},
        "subresources": {"status": {}},
        **({"additionalPrinterColumns": columns} if columns else {}),
    }
