"""MetalLB's objects: a controller that assigns addresses, and speakers that announce them.

Its webhook is off, so applying a pool waits for no pod. The preview checks the pool instead.
"""

import json
from collections.abc import Sequence

from kubeloft.addons.load_balancer import crds
from kubeloft.cni import objects as k
from kubeloft.cni.objects import Container, Json, Mount
from kubeloft.needs import FromPki, Role

NAMESPACE = "metallb-system"
GOSSIP_PORT = 7946
ROLES: tuple[Role, ...] = ("control-plane", "worker")
EXCLUDED = "node.kubernetes.io/exclude-from-external-load-balancers"
_CONTROLLER, _SPEAKER, _KEY, _POOL = (
    "metallb-controller",
    "metallb-speaker",
    "memberlist",
    "default",
)
_HEALTH_PORT = 17472
_NO_METRICS = "--port=0"
_WRITE = (*k.READ, "create", "update", "patch", "delete")
_REQUESTS = {"cpu": "10m", "memory": "48Mi"}
# The pod networks' links. A speaker would open two sockets on each pod's.
_POD_LINKS = "^(veth|cali|lxc|cilium_|cni0|flannel|kube-bridge|vxlan.*calico|weave)"


def images(version: str) -> tuple[str, ...]:
    return tuple(f"quay.io/metallb/{name}:v{version}" for name in ("controller", "speaker"))


def objects(version: str, addresses: Sequence[str], interfaces: Sequence[str]) -> list[Json]:
    controller, speaker = images(version)
    key = {"secretkey": FromPki(lambda pki: pki.derive("metallb memberlist").hex())}
    where = {"interfaces": list(interfaces)} if interfaces else {}
    return [
        k.privileged_namespace(NAMESPACE),
        *crds.definitions(),
        *_rbac(),
        k.secret(_KEY, key, NAMESPACE),
        _setting("IPAddressPool", {"addresses": list(addresses)}),
        _setting("L2Advertisement", {"ipAddressPools": [_POOL], **where}),
        _controller(controller),
        _speaker(speaker),
    ]


def _setting(kind: str, spec: Json) -> Json:
    return k.namespaced(f"{crds.GROUP}/v1beta1", kind, _POOL, NAMESPACE, spec=spec)


def _probes(**where: str) -> Json:
    def probe(path: str) -> Json:
        return {"httpGet": {"path": path, "port": _HEALTH_PORT, **where}, "timeoutSeconds": 5}

    return {
        "readinessProbe": probe("/readyz") | {"periodSeconds": 5},
        "livenessProbe": probe("/healthz") | {"failureThreshold": 6},
    }


def _controller(image: str) -> Json:
    container = Container(
        "controller",
        image,
        env={"METALLB_POD_NAME": k.pod_field("metadata.name")},
        security=k.RESTRICTED,
        requests=_REQUESTS,
        more={"args": [_NO_METRICS, "--webhook-mode=disabled"], **_probes()},
    )
    return k.controller(_CONTROLLER, container, NAMESPACE)


def _speaker(image: str) -> Json:
    key = Mount(_KEY, "/etc/memberlist", {"secret": {"secretName": _KEY}}, read_only=True)
    skipped = json.dumps({"announcedInterfacesToExclude": [_POD_LINKS]})
    env: dict[str, str | Json] = {
        "METALLB_NODE_NAME": k.pod_field("spec.nodeName"),
        "METALLB_POD_NAME": k.pod_field("metadata.name"),
        "METALLB_ML_BIND_ADDR": k.pod_field("status.podIP"),
        "METALLB_ML_BIND_PORT": str(GOSSIP_PORT),
        "METALLB_ML_LABELS": f"app={_SPEAKER}",
        "METALLB_ML_SECRET_KEY_PATH": key.path,
    }
    # As root: another user would not keep NET_RAW.
    security = k.RESTRICTED | {
        "runAsNonRoot": False,
        "runAsUser": 0,
        "capabilities": {"drop": ["ALL"], "add": ["NET_RAW"]},
    }
    container = Container(
        "speaker",
        image,
        env=env,
        mounts=[key, Mount.files("links", "/etc/metallb", {"excludel2.yaml": skipped})],
        security=security,
        requests=_REQUESTS,
        more={"args": [_NO_METRICS], **_probes(host="127.0.0.1")},
    )
    # A node with that label never announces. A new node gets it with its role, and until then
    # must not announce either: the firewall of an etcd node admits neither gossip nor clients.
    included = {"key": EXCLUDED, "operator": "DoesNotExist"}
    roles = [{"key": f"node-role.kubernetes.io/{each}", "operator": "Exists"} for each in ROLES]
    terms = [{"matchExpressions": [role, included]} for role in roles]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    return k.daemon_set(
        _SPEAKER,
        [container],
        namespace=NAMESPACE,
        affinity={"nodeAffinity": required},
        terminationGracePeriodSeconds=5,
    )


def _rbac() -> list[Json]:
    def written(*kinds: str) -> Json:
        return k.rule([*kinds, *(f"{each}/status" for each in kinds)], _WRITE, crds.GROUP)

    everywhere = [
        k.rule(["services", "namespaces", "nodes"]),
        k.rule(["events"], ["create", "patch"]),
        # Their caches watch these two in every namespace.
        k.rule(["configurationstates", "servicel2statuses"], group=crds.GROUP),
    ]
    own = [k.rule(["pods"]), k.rule(crds.PLURALS, group=crds.GROUP), written("configurationstates")]
    return [
        *k.account(
            _CONTROLLER,
            [*everywhere, k.rule(["services/status"], ["update"])],
            [*own, k.rule(["ipaddresspools/status"], ["update"], crds.GROUP)],
            NAMESPACE,
        ),
        *k.account(
            _SPEAKER,
            [*everywhere, k.rule(["endpointslices"], group="discovery.k8s.io")],
            [
                *own,
                k.rule(["configmaps", "secrets"]),
                written("servicel2statuses", "servicebgpstatuses"),
            ],
            NAMESPACE,
        ),
    ]
