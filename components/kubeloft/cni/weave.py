"""Weave Net, from the fork that outlived Weaveworks."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from pydantic import Field

from kubeloft.cni import objects as k
from kubeloft.cni.compatibility import shared_kernel_warning
from kubeloft.cni.objects import Container, Json, Mount
from kubeloft.model import Release
from kubeloft.needs import Facts, Flow, FromPki, Needs, Object, Part

_NAME = "weave-net"  # Also the name under which the router keeps its list of peers.


class Weave(Part):
    kind: Literal["weave"] = "weave"
    encryption: bool = Field(
        default=True, description="With a password derived from the cluster's keys."
    )
    version: Release = Field(default="2.9.0", description="Its images' version.")

    def needs(self, facts: Facts) -> Needs:
        flows = (
            Flow("tcp", 6783, reason="Weave control"),
            Flow("udp", 6783, last_port=6784, reason="Weave data"),
        )
        # Where ESP is dropped, Weave falls back on encrypting in user space, over UDP.
        fast = self.encryption and "esp" in facts.fabric.protocols
        return Needs(
            flows=(*flows, Flow("esp", reason="Weave encryption")) if fast else flows,
            kernel_modules=("openvswitch", "vxlan", "xt_set"),
            mtu_overhead=facts.link_mtu - _mtu(facts),
            images=(self._image("kube"), self._image("npc")),
        )

    def objects(self, facts: Facts) -> Sequence[Object]:
        password = {"password": FromPki(lambda pki: pki.derive("weave").hex())}
        policy = Container(
            "policy",
            self._image("npc"),
            env={"HOSTNAME": k.pod_field("spec.nodeName")},
            mounts=[k.XTABLES_LOCK],
            security=k.PRIVILEGED,
            requests={"cpu": "50m"},
        )
        return [
            *_rbac(),
            *([k.secret(_NAME, password)] if self.encryption else []),
            k.daemon_set(_NAME, [self._router(facts), policy], [_installer(self._image("kube"))]),
        ]

    def commitments(self, facts: Facts) -> Mapping[str, str]:
        return {"cni.encryption": str(self.encryption).lower()}

    def problems(self, facts: Facts) -> Iterable[str]:
        return [
            f"network.pods: {each}: weave carries IPv4 only; use flannel, calico or cilium"
            for each in facts.pods
            if each.version == 6
        ]

    def warnings(self, facts: Facts) -> Iterable[str]:
        return (
            "cni: weave: its maker has closed, and this fork's last release (2.9.0, December 2024) "
            "predates every Kubernetes that kubeloft runs; for a new cluster, prefer flannel, "
            "calico or cilium with WireGuard",
            *shared_kernel_warning(facts, "cni: weave"),
        )

    def _image(self, name: str) -> str:
        return f"docker.io/rajchaudhuri/weave-{name}:{self.version}"

    def _router(self, facts: Facts) -> Container:
        env: dict[str, str | Json] = {
            "HOSTNAME": k.pod_field("spec.nodeName"),
            "INIT_CONTAINER": "true",
            "CHECKPOINT_DISABLE": "1",  # No version check against the closed company's server.
            "IPALLOC_RANGE": str(facts.pods[0]),  # Weave ignores the nodes' own pod ranges.
            "WEAVE_MTU": str(_mtu(facts)),
            "WEAVE_METRICS_ADDR": "127.0.0.1:6782",
            "IPTABLES_BACKEND": "nft",  # Its guess is legacy on a node with no rules yet.
        }
        if self.encryption:
            env["WEAVE_PASSWORD"] = k.secret_key(_NAME, "password")
        identity = "/etc/machine-id"
        mounts = [
            Mount.host("state", "/var/lib/weave", at="/weavedb"),
            Mount.host("machine-id", identity, "File", at=f"/host{identity}", read_only=True),
            k.XTABLES_LOCK,
        ]
        status = {"httpGet": {"host": "127.0.0.1", "port": 6784, "path": "/status"}}
        return Container(
            "router",
            self._image("kube"),
            ["/home/weave/launch.sh"],
            env=env,
            mounts=mounts,
            security=k.PRIVILEGED,
            requests={"cpu": "50m"},
            more={"readinessProbe": status},
        )


def _mtu(facts: Facts) -> int:
    """The kernel's data path takes up to 87 bytes, and wants a multiple of four."""
    return (facts.link_mtu - 87) // 4 * 4


def _installer(image: str) -> Container:
    mounts = [
        Mount.host("cni-bin", k.CNI_BIN.path, at=f"/host{k.CNI_BIN.path}"),
        Mount.host("cni-conf", k.CNI_CONF.path, at=f"/host{k.CNI_CONF.path}"),
        k.MODULES,
        k.XTABLES_LOCK,
    ]
    return Container(
        "install", image, ["/home/weave/init.sh"], mounts=mounts, security=k.PRIVILEGED
    )


def _rbac() -> list[Json]:
    everywhere = [
        k.rule(["namespaces", "nodes", "pods"]),
        k.rule(["networkpolicies"], group="networking.k8s.io"),
        k.rule(["nodes/status"], ["patch", "update"]),
    ]
    peers = [
        k.rule(["configmaps"], ["create"]),
        k.rule(["configmaps"], ["get", "update"]) | {"resourceNames": [_NAME]},
    ]
    return k.account(_NAME, everywhere, peers)
