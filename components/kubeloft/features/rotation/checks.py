"""Settings that a rotation would pass by."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from kubeloft.features.rotation import stages

if TYPE_CHECKING:
    from kubeloft.spec.cluster import ClusterSpec

_KEY_FLAGS = (
    r"((requestheader-)?client|root|(peer-)?trusted)-ca-file|kubelet-certificate-authority"
    r"|cluster-signing-.*-file|service-account-(signing-|private-)?key-file"
)


def problems(spec: "ClusterSpec") -> Iterator[str]:
    components = {
        "apiServer": spec.api_server,
        "controllerManager": spec.controller_manager,
        "etcd": spec.etcd,
    }
    for key, component in components.items() if spec.certificates.stage % 3 else ():
        for flag, value in component.extra_args.items():
            ours = isinstance(value, str) and value.startswith("/etc/kubernetes/pki/")
            if re.fullmatch(_KEY_FLAGS, flag) and (not ours or flag.startswith("cluster-signing")):
                yield (
                    f"{key}.extraArgs.{flag}: `certificates.rotation` cannot change what this "
                    "names; remove it until the rotation is over"
                )


def warnings(spec: "ClusterSpec") -> Iterator[str]:
    own = spec.certificates
    if own.stage and stages.signer(own.stage - 1) == 1 and (own.ca or own.service_account_key):
        yield (
            "certificates.rotation: kubeloft generates the new keys, and they take the place of "
            "your `certificates.ca` and `certificates.serviceAccountKey`"
        )
