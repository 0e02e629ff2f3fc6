"""Flannel, with the portmap plugin for host ports."""

import json
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field

from kubeloft.model import Port
from kubeloft.needs import Facts, Flow, Needs, Object, Part

IMAGE = "ghcr.io/flannel-io/flannel:v0.28.9"
PLUGIN_IMAGE = "ghcr.io/flannel-io/flannel-cni-plugin:v1.9.1-flannel3"
_META = {"name": "kube-flannel", "namespace": "kube-system"}
_LABELS = {"app": "flannel"}


class Flannel(Part):
    kind: Literal["flannel"] = "flannel"
    port: Port = Field(default=8472, description="The tunnel's UDP port.")

    def needs(self, facts: Facts) -> Needs:
        return Needs(
            flows=(Flow("udp", self.port, reason="Flannel VXLAN"),),
            kernel_modules=("vxlan",),
            mtu_overhead=50,
            images=(IMAGE, PLUGIN_IMAGE),
        )

    def objects(self, facts: Facts) -> Sequence[Object]:
        rbac = "rbac.authorization.k8s.io"
        rules = [
            {"apiGroups": [""], "resources": ["nodes"], "verbs": ["get", "list", "watch"]},
            {"apiGroups": [""], "resources": ["nodes/status"], "verbs": ["patch"]},
        ]
        named = {"apiVersion": f"{rbac}/v1", "metadata": {"name": "kube-flannel"}}
        return [
            {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": _META},
            {**named, "kind": "ClusterRole", "rules": rules},
            {
                **named,
                "kind": "ClusterRoleBinding",
                "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "kube-flannel"},
                "subjects": [{"kind": "ServiceAccount", **_META}],
            },
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": _META, "data": self._data(facts)},
            {
                "apiVersion": "apps/v1",
                "kind": "DaemonSet",
                "metadata": _META,
                "spec": {
                    "selector": {"matchLabels": _LABELS},
                    "template": {"metadata": {"labels": _LABELS}, "spec": _pod(facts)},
                },
            },
        ]

    def _data(self, facts: Facts) -> dict[str, str]:
        # Flannel takes the link's MTU and subtracts its own overhead.
        backend = {"Type": "vxlan", "Port": self.port, "MTU": facts.link_mtu}
        plugins = [
            {"type": "flannel", "delegate": {"hairpinMode": True, "isDefaultGateway": True}},
            {"type": "portmap", "capabilities": {"portMappings": True}},
        ]
        return {
            "net-conf.json": json.dumps({"Network": str(facts.pods[0]), "Backend": backend}),
            "cni.json": json.dumps({"name": "cbr0", "cniVersion": "0.3.1", "plugins": plugins}),
        }


def _pod(facts: Facts) -> dict[str, Any]:
    def field(name: str, path: str) -> dict[str, Any]:
        return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}

    config = {"name": "config", "mountPath": "/etc/kube-flannel"}
    folders = {"bin": "/opt/cni/bin", "net": "/etc/cni/net.d", "run": "/run/flannel"}
    mounts = {name: {"name": name, "mountPath": path} for name, path in folders.items()}
    lock = {"name": "lock", "mountPath": "/run/xtables.lock"}
    return {
        "hostNetwork": True,
        "priorityClassName": "system-node-critical",
        "serviceAccountName": "kube-flannel",
        "tolerations": [{"operator": "Exists"}],
        "initContainers": [
            {
                "name": "plugin",
                "image": PLUGIN_IMAGE,
                "command": ["cp", "-f", "/flannel", "/opt/cni/bin/flannel"],
                "volumeMounts": [mounts["bin"]],
            },
            {
                "name": "config",
                "image": IMAGE,
                "command": [
                    "cp",
                    "/etc/kube-flannel/cni.json",
                    "/etc/cni/net.d/10-flannel.conflist",
                ],
                "volumeMounts": [mounts["net"], config],
            },
        ],
        "containers": [
            {
                "name": "flannel",
                "image": IMAGE,
                "command": ["/opt/bin/flanneld", "--ip-masq", "--kube-subnet-mgr", "--iface=$(IP)"],
                "env": [
                    field("NODE_NAME", "spec.nodeName"),
                    field("IP", "status.hostIP"),
                    # Straight to the API, so that Flannel need not wait for kube-proxy.
                    {"name": "KUBERNETES_SERVICE_HOST", "value": facts.api_host},
                    {"name": "KUBERNETES_SERVICE_PORT", "value": "6443"},
                ],
                "resources": {"requests": {"cpu": "100m", "memory": "50Mi"}},
                "securityContext": {"capabilities": {"add": ["NET_ADMIN", "NET_RAW"]}},
                "volumeMounts": [mounts["run"], lock, config],
            }
        ],
        "volumes": [
            {"name": "config", "configMap": {"name": "kube-flannel"}},
            {"name": "lock", "hostPath": {"path": "/run/xtables.lock", "type": "FileOrCreate"}},
            *({"name": name, "hostPath": {"path": path}} for name, path in folders.items()),
        ],
    }
