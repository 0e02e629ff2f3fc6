"""How a node's containerd reaches the cluster's registry, and proves that it is a node."""

from collections.abc import Iterator

import tomli_w

from kubeloft.features.registry.spec import ADDRESS, NODE_CLIENT, PORT
from kubeloft.node.containerd import HOSTS
from kubeloft.node.context import NodeContext
from kubeloft.node.text import File

FOLDER = f"{HOSTS}/{ADDRESS}"


def files(context: NodeContext) -> Iterator[File]:
    if context.plan.spec.registry is None:
        return
    client = context.pki.certificate(NODE_CLIENT)
    hosts = {"server": f"https://127.0.0.1:{PORT}", "ca": "ca.crt", "client": "node.pem"}
    yield File(f"{FOLDER}/hosts.toml", tomli_w.dumps(hosts))
    yield File(f"{FOLDER}/ca.crt", context.pki.bundle)
    yield File(f"{FOLDER}/node.pem", client.cert + client.key, secret=True)
