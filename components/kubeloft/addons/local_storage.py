"""A StorageClass whose volumes are folders on a node's disk, by local-path-provisioner."""

import json
from collections.abc import Iterator, Sequence
from typing import Annotated

from pydantic import AfterValidator, Field

from kubeloft.cni import objects as k
from kubeloft.cni.objects import Container, Json
from kubeloft.model import Release, matching
from kubeloft.needs import Facts, Needs, Object, Part
from kubeloft.versions import PROBE_IMAGE

NAMESPACE = "local-path-storage"
CLASS = "local-path"
_NAME = "local-path-provisioner"
# Erased by a reset, lost at a reboot, or the system's own.
_UNFIT = (
    "/(var/lib/(kubeloft|kubeloft-registry|kubelet|containerd|etcd|cni)|opt/(kubeloft|cni)"
    "|(var/)?(run|tmp)|etc|dev|proc|sys|boot|usr|s?bin|lib)"
)
# Any user in a pod may write to its volume, so the folder above keeps the node's own users out.
_SETUP = 'set -eu\nchmod 0700 "${VOL_DIR%/*}"\nmkdir -p "$VOL_DIR"\nchmod 0777 "$VOL_DIR"\n'
_TEARDOWN = 'set -eu\nrm -rf -- "$VOL_DIR"\n'

Folder = Annotated[
    str,
    matching(
        rf"(?!.*/\.\.?(/|$))(?!{_UNFIT}(/|$))(?!/var/(lib|log|cache|spool)/?$)(?!/home/[^/]+/?$)"
        r"(/[-\w.+@=]+){2,}/?",
        "expected a folder of its own that neither kubeloft nor the system uses, such as "
        "/srv/volumes",
    ),
    AfterValidator(lambda path: path.rstrip("/")),
]


class LocalStorage(Part):
    path: Folder = Field(
        default="/var/lib/kubeloft-volumes", description="Where each node keeps new volumes."
    )
    default: bool = Field(default=True, description="Claims that name no class get this one.")
    version: Release = Field(default="0.0.37", description="local-path-provisioner's.")

    @property
    def image(self) -> str:
        return f"docker.io/rancher/{_NAME}:v{self.version}"

    def needs(self, facts: Facts) -> Needs:
        return Needs(other_images=(self.image, PROBE_IMAGE))

    def objects(self, facts: Facts) -> Sequence[Object]:
        everywhere = {"node": "DEFAULT_PATH_FOR_NON_LISTED_NODES", "paths": [self.path]}
        settings = {
            "config.json": json.dumps({"nodePathMap": [everywhere]}),
            "helperPod.yaml": json.dumps(_helper()),
            "setup": _SETUP,
            "teardown": _TEARDOWN,
        }
        command = [
            f"/usr/bin/{_NAME}",
            "start",
            f"--namespace={NAMESPACE}",
            f"--configmap-name={_NAME}",
            "--service-account-name=default",  # The helper pod's, which needs no rights.
        ]
        requests = {"cpu": "10m", "memory": "32Mi"}
        container = Container(
            "provisioner", self.image, command, security=k.RESTRICTED, requests=requests
        )
        return [
            k.privileged_namespace(NAMESPACE),
            *_rbac(),
            k.namespaced("v1", "ConfigMap", _NAME, NAMESPACE, data=settings),
            self._storage_class(),
            k.controller(_NAME, container, NAMESPACE),
        ]

    def problems(self, facts: Facts) -> Iterator[str]:
        if self.default and facts.fabric.external_cloud_provider:
            yield (
                f"addons.localStorage: `platform.integration` gives {facts.platform} a default "
                "StorageClass already; remove it, or write `{default: false}` to have both"
            )

    def _storage_class(self) -> Json:
        annotations = {
            "storageclass.kubernetes.io/is-default-class": str(self.default).lower(),
            # Unlike hostPath, it honours fsGroup, and a folder that is gone is not made anew.
            "defaultVolumeType": "local",
        }
        return {
            "apiVersion": "storage.k8s.io/v1",
            "kind": "StorageClass",
            "metadata": {"name": CLASS, "annotations": annotations},
            "provisioner": "rancher.io/local-path",
            "reclaimPolicy": "Delete",
            "volumeBindingMode": "WaitForFirstConsumer",
        }


def _helper() -> Json:
    """The pod that makes or deletes a volume's folder, on the volume's node."""
    spec = {
        "automountServiceAccountToken": False,
        "priorityClassName": "system-node-critical",  # A node whose disk is full still admits it.
        "tolerations": [{"operator": "Exists"}],
        "containers": [Container("helper", PROBE_IMAGE).json()],
    }
    # It has no controller, but the provisioner retries, so `rollout.protect` need not stop for it.
    expendable = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}
    meta = {"name": "helper", "annotations": expendable}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": spec}


def _rbac() -> list[Json]:
    everywhere = [
        k.rule(["nodes", "persistentvolumeclaims"]),
        k.rule(["persistentvolumes"], [*k.READ, "create", "update", "patch", "delete"]),
        k.rule(["storageclasses"], group="storage.k8s.io"),
        k.rule(["events"], ["create", "patch"]),
    ]
    own = [k.rule(["pods"], [*k.READ, "create", "delete"]), k.rule(["configmaps", "pods/log"])]
    return k.account(_NAME, everywhere, own, NAMESPACE)
