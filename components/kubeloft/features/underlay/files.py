"""The OpenVPN underlay.

Every control-plane node runs a hub: an Ethernet switch for whoever dials it. Every node dials every
hub, and holds its address on a bridge over those links. The links are isolated from each other, so
there is no loop, and any one hub is enough. A hub keeps no list of nodes.
"""

import hashlib
from collections.abc import Iterator, Sequence
from textwrap import wrap

from kubeloft.node.context import NodeContext, instance_label
from kubeloft.node.kubelet import UNIT as KUBELET
from kubeloft.node.text import ONCE, File, Value, daemon, lines, script, shell_values, unit
from kubeloft.pki import Pair

LINK = "kubeloft0"
_UNIT = "kubeloft-underlay.service"
_FOLDER = "/etc/kubeloft/underlay"
_RUN = f"/bin/bash {_FOLDER}/run.sh"
_HUB = "kubeloft:hub"
_CLIENT = "kubeloft:tunnel:"


def files(context: NodeContext) -> Iterator[File]:
    underlay = context.plan.spec.underlay
    if underlay is None:
        return
    values: dict[str, Value] = {
        "LINK": LINK,
        "ADDRESS": f"{context.addresses[0]}/{underlay.range.prefixlen}",
        "MAC": "02:" + hashlib.sha256(context.name.encode()).digest()[:5].hex(":"),
        "MTU": context.plan.facts.link_mtu,
        "PORT": underlay.port,
    }
    yield File(f"{_FOLDER}/run.sh", script("features/underlay/underlay"))
    yield File(f"{_FOLDER}/values.sh", shell_values(values), restarts=_UNIT)
    yield unit(_UNIT, [*ONCE, f"ExecStart={_RUN} create"])
    # A worker reaches the API outside the tunnel, and would turn Ready with no route to its peers.
    gate = ["[Unit]", f"After={_UNIT}", "[Service]", f"ExecStartPre={_RUN} await"]
    yield File(f"/etc/systemd/system/{KUBELET}.d/underlay.conf", lines(gate))
    if context.node.role == "control-plane":
        yield from _hub(context, underlay.port)
    for name, address in context.hubs.items():
        yield from _spoke(context, name, address, underlay.port)


def _hub(context: NodeContext, port: int) -> Iterator[File]:
    options = [
        *("mode server", "tls-server", "dh none", f"port {port}", "multihome"),
        *("client-to-client", "keepalive 2 10", "explicit-exit-notify 1"),
        *("remote-cert-tls client", f"verify-x509-name {_CLIENT} name-prefix", "max-clients 8192"),
    ]
    yield from _link(
        context, "hub", options, context.pki.certificate(_HUB, ["hub.kubeloft.internal"])
    )


def _spoke(context: NodeContext, hub: str, address: str, port: int) -> Iterator[File]:
    # No `persist-tun`: closing the link to a silent hub makes the bridge forget that way at once.
    options = [
        *("client", "nobind", f"remote {address} {port}"),
        *("connect-retry 1 3", "server-poll-timeout 4"),
        *("remote-cert-tls server", f"verify-x509-name {_HUB} name"),
    ]
    pair = context.pki.certificate(_CLIENT + instance_label(context.instance))
    yield from _link(context, hashlib.sha256(hub.encode()).hexdigest()[:8], options, pair)


def _link(context: NodeContext, name: str, options: Sequence[str], pair: Pair) -> Iterator[File]:
    device, path, own = f"kl-{name}", f"{_FOLDER}/{name}.conf", f"kubeloft-tunnel-{name}.service"
    common = [
        *(f"dev {device}", "dev-type tap", "ifconfig-noexec", "proto udp4"),
        *(f"tun-mtu {context.plan.facts.link_mtu}", "mssfix 0"),
        *("data-ciphers AES-256-GCM:CHACHA20-POLY1305", "tls-version-min 1.3"),
        *("user nobody", "persist-key", "suppress-timestamps"),
    ]
    inline = {
        "ca": context.pki.bundle,
        "cert": pair.cert,
        "key": pair.key,
        "tls-crypt": _key(context),
    }
    blocks = [f"<{tag}>\n{text}</{tag}>" for tag, text in inline.items()]
    yield File(path, lines([*common, *options, *blocks]), secret=True, restarts=own)
    service = [
        f"ExecStartPre={_RUN} attach {device}",
        # Through a shell, or SELinux would confine it and deny it the tap made above.
        f"ExecStart=/bin/sh -c 'exec /usr/sbin/openvpn --config {path}'",
        f"ExecStopPost=-ip link delete {device}",
    ]
    after = f"After={_UNIT} network-online.target"
    yield daemon(own, service, [f"Requires={_UNIT}", "Wants=network-online.target", after])


def _key(context: NodeContext) -> str:
    """Without it, a hub begins no handshake. A hub takes only one, so it is never rotated."""
    secret = b"".join(context.pki.generations[0].derive(f"tunnel {part}") for part in range(8))
    edge = "-----{} OpenVPN Static key V1-----".format
    return lines([edge("BEGIN"), *wrap(secret.hex(), 32), edge("END")])
