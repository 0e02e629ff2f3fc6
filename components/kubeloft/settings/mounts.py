"""Flags that name a file, which a static pod sees only in the folders that are mounted in it."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from kubeloft.features.component_files.spec import FOLDERS
from kubeloft.model import revealed
from kubeloft.settings.agree import PKI
from kubeloft.settings.fixed import AUDIT_LOGS, ETCD_DATA
from kubeloft.settings.given import Finding, Flags, Setting
from kubeloft.spec.components import StaticPodSpec

_KERNEL = ("/dev", "/proc", "/sys")
# kubeadm's, from cmd/kubeadm/app/phases/controlplane/volumes.go and etcd/local.go.
_TRUST = (
    *(PKI, "/etc/ssl/certs", "/etc/pki/ca-trust", "/etc/pki/tls/certs", "/etc/ca-certificates"),
    *("/usr/share/ca-certificates", "/usr/local/share/ca-certificates"),
)
_MOUNTS = {
    "kube-apiserver": (*_TRUST, AUDIT_LOGS),
    "kube-controller-manager": (*_TRUST, "/etc/kubernetes/controller-manager.conf"),
    "kube-scheduler": ("/etc/kubernetes/scheduler.conf",),
    "etcd": (f"{PKI}/etcd", ETCD_DATA, "/etc/ssl/certs"),  # The last is in its image.
}
_READS = re.compile(
    r"(.*-)?(file|cafile|certfile|keyfile|config|kubeconfig|cacert)|pv-recycler-pod-template-.*"
    r"|kubelet-(certificate-authority|client-certificate|client-key)|tls-sni-cert-key"
)
_NO_FILES = ("runtime-config",)
# The program starts without these, unless another setting has it read them.
_OPTIONAL = ("cloud-config", "leader-migration-config", "peer-ca-file", "discovery-cacert")


@dataclass(frozen=True)
class Component:
    """A static pod of the control plane, as the user has set it."""

    pod: str
    key: str
    spec: StaticPodSpec
    flags: Flags

    def document(self, flag: str) -> tuple[Setting, Any] | None:
        """The file that a flag names, parsed, if it is among the component's `files`."""
        folder, name = posixpath.split(_normal(self.flags[flag].text if flag in self.flags else ""))
        if folder != FOLDERS[self.pod] or name not in self.spec.files:
            return None
        try:
            found = next(yaml.safe_load_all(revealed(self.spec.files[name])), None)
        except (yaml.YAMLError, RecursionError, ValueError):
            return None
        return Setting(f"{self.key}.files.{name}", None).unshown(), found


def at(document: Any, *path: str) -> Any:
    for key in path:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def within(path: str, *folders: str) -> bool:
    return any(f"{_normal(path)}/".startswith(f"{each}/") for each in folders)


def of_component(component: Component, ours: tuple[str, ...] = ()) -> Iterator[Finding]:
    """`ours` names the files that kubeloft puts beside the user's."""
    key, folder, mounts = component.key, FOLDERS[component.pod], _MOUNTS[component.pod]
    if component.pod == "kube-controller-manager":  # kubeadm mounts it up to 1.35.
        moved = component.flags.get("flex-volume-plugin-dir")
        mounts += (_normal(moved.text) if moved else "/usr/libexec/kubernetes",)
    for name, path in _paths(component.flags):
        if within(path.text, *mounts, *_KERNEL):
            continue
        if not within(path.text, folder):
            yield path.judge(
                name not in _OPTIONAL,
                f"nothing mounts it in the pod of {component.pod}",
                f"put the file under `{key}.files`, and name it as {folder}/NAME",
            )
        elif _normal(path.text).removeprefix(f"{folder}/") not in (*component.spec.files, *ours):
            # Where the folder is mounted, someone may have put the file on the nodes by hand.
            yield path.judge(
                not (ours or component.spec.files or name in _OPTIONAL),
                f"`{key}.files` has no such file, so a new node would lack it",
                "add it there",
            )


def of_etcd(flags: Flags) -> Iterator[Finding]:
    for name, path in _paths(flags):
        # etcd takes `config` for the sake of old scripts, and ignores it.
        if name != "config" and not within(path.text, *_MOUNTS["etcd"], *_KERNEL):
            yield path.judge(
                name not in _OPTIONAL,
                f"nothing mounts it in etcd's pod, which sees only {PKI}/etcd and {ETCD_DATA}",
            )


def audit_log(flag: Setting | None) -> Iterator[Finding]:
    if not flag or flag.text == "-" or within(flag.text, *_KERNEL):
        return
    way_out = f"name a file in {AUDIT_LOGS}, or `-` for the pod's log"
    if not flag.text:
        yield flag.warn("it turns the audit log off", way_out)
    elif _normal(flag.text) == AUDIT_LOGS:
        yield flag.refuse("that is a folder", way_out)
    elif within(flag.text, PKI, "/etc/ssl/certs", FOLDERS["kube-apiserver"]):
        yield flag.refuse("that folder is read-only in the API server's pod", way_out)
    elif not within(flag.text, AUDIT_LOGS):
        yield flag.warn("nothing mounts it, so the log is lost with the container", way_out)


def _normal(path: str) -> str:
    """A static pod's working directory is the root."""
    return posixpath.normpath("/" + path.lstrip("/"))


def _paths(flags: Flags) -> Iterator[tuple[str, Setting]]:
    for name, flag in flags.items():
        if not _READS.fullmatch(name) or name in _NO_FILES or flag.switch is not None:
            continue
        paths = [flag.text]
        if name == "tls-sni-cert-key":  # CERTIFICATE,KEY:NAMES
            paths = [one.strip() for each in flag.each for one in each.split(":")[0].split(",")]
        elif name == "service-account-key-file":
            paths = list(flag.each)
        yield from ((name, flag.part(each)) for each in paths if each)
