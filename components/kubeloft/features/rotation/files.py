"""What makes a node's kubelet take each stage. `rekey_kubelet` in activate.sh reads it."""

from collections.abc import Iterator

from kubeloft.node import kubelet
from kubeloft.node.context import NodeContext
from kubeloft.node.text import File


def files(context: NodeContext) -> Iterator[File]:
    if stage := context.pki.stage:
        yield File("/etc/kubeloft/trust.crt", context.pki.bundle)
        yield File("/etc/kubeloft/rotation", f"{stage}\n", restarts=kubelet.UNIT)
