"""containerd's configuration against what kubeloft sets and relies on."""

from collections.abc import Iterator
from typing import Any

from kubeloft.settings import agree, given
from kubeloft.settings.fixed import HOSTS
from kubeloft.settings.given import Fields, Finding

_IMAGES = ("plugins", "io.containerd.cri.v1.images")
_RUNTIME = ("plugins", "io.containerd.cri.v1.runtime")
_SERVER = ("plugins", "io.containerd.grpc.v1.cri")
_RUNTIMES = (*_RUNTIME, "containerd", "runtimes")
# Version 2 had every CRI key in the server's table. Version 3 moves most to the runtime's.
_STAYED = ("disable_tcp_service", "enable_tls_streaming", "x509_key_pair_streaming", "stream_")
_TO_IMAGES = (
    *("registry", "image_decryption", "image_pull_", "max_concurrent_downloads"),
    *("snapshotter", "disable_snapshot_annotations", "discard_unpacked_layers"),
)


def findings(fields: Fields, pause: str) -> Iterator[Finding]:
    for each in fields.values():
        if _has_null(each.value):
            yield each.refuse("TOML has no null", "give a value, or remove it")
    yield from _version(fields)
    yield from _daemon(fields)
    yield from _images(fields, pause)
    yield from _runtime(fields)


def _has_null(value: Any, *, in_list: bool = False) -> bool:
    """The entries of a table that is in no list are settings of their own."""
    if isinstance(value, dict) and in_list:
        value = list(value.values())
    if isinstance(value, list):
        return any(_has_null(each, in_list=True) for each in value)
    return value is None


def _version(fields: Fields) -> Iterator[Finding]:
    version = fields.get(("version",))
    if version and (version.number or 0) < 3:
        yield version.warn("kubeloft's own keys are those of version 3")
        return
    for name, table in given.below(fields, "plugins").items():
        if name.count(".") < 3:
            yield table.unshown().warn(
                "containerd knows no such plugin, and ignores it",
                f"write a plugin's whole name as one key, such as {_RUNTIME[1]}",
            )
    yield from _version_2_keys(fields)


def _version_2_keys(fields: Fields) -> Iterator[Finding]:
    """containerd 2.3 migrates these along with its move to version 4. Earlier ones skip them."""
    for table in ((), ("containerd",)):
        for name, each in given.below(fields, *_SERVER, *table).items():
            if name == "containerd" or name.startswith(_STAYED):
                continue
            place = (*_IMAGES, name) if name.startswith(_TO_IMAGES) else (*_RUNTIME, *table, name)
            if name == "sandbox_image":
                place = (*_IMAGES, "pinned_images", "sandbox")
            effect = {
                "registry": "turns off `mirrors` and `registry`, or before 2.3 is ignored",
                "runtimes": "containerd ignores beside kubeloft's own runtime",
            }.get(name, "containerd before 2.3 ignores in this version 3 file")
            yield each.warn(
                f"it is a key of version 2, which {effect}", f"move it to `{'.'.join(place)}`"
            )


def _daemon(fields: Fields) -> Iterator[Finding]:
    for path in (("grpc", "address"), ("plugins", "io.containerd.server.v1.grpc", "address")):
        if (address := fields.get(path)) and address.value and not agree.is_socket(address.text):
            yield address.refuse(f"the kubelet, kubeadm and crictl call {agree.RUNTIME}")
    if (root := fields.get(("root",))) and agree.differs(root, "/var/lib/containerd"):
        yield root.warn(
            "kubeloft checks the free space of /var/lib/containerd, and cleans only that",
            "remove it, and mount the disk there",
        )
    if disabled := fields.get(("disabled_plugins",)):
        for each in disabled.each:
            if each in ("cri", _IMAGES[1], _RUNTIME[1], _SERVER[1]):
                yield disabled.part(each).refuse("the kubelet runs pods through that plugin")


def _images(fields: Fields, pause: str) -> Iterator[Finding]:
    if (image := fields.get((*_IMAGES, "pinned_images", "sandbox"))) and agree.differs(
        image, pause
    ):
        yield image.warn(f"bundles and the check of `mirrors` cover only {pause}")
    folder = fields.get((*_IMAGES, "registry", "config_path"))
    if folder and HOSTS not in (each.rstrip("/") for each in folder.text.split(":")):
        yield folder.warn(f"it turns off `mirrors` and `registry`, which are written to {HOSTS}")
    mirrors = fields.get((*_IMAGES, "registry", "mirrors"))
    if mirrors and mirrors.value and (not folder or folder.text):
        yield mirrors.refuse(
            "containerd refuses it beside the `config_path` that kubeloft sets", "use `mirrors`"
        )


def _runtime(fields: Fields) -> Iterator[Finding]:
    runtimes = given.below(fields, *_RUNTIMES)
    default = fields.get((*_RUNTIME, "containerd", "default_runtime_name"))
    if default and default.text not in ("runc", *runtimes):
        # A tool such as NVIDIA's may add it in a file that this one imports.
        yield default.warn("`containerd.runtimes` beside it has no such runtime", "add it there")
    for name in runtimes:
        driver = fields.get((*_RUNTIMES, name, "options", "SystemdCgroup"))
        if driver and driver.value is False:
            yield driver.warn("kubeloft sets the kubelet's `cgroupDriver` to systemd")
    for name, own in (("conf_dir", "/etc/cni/net.d"), ("bin_dir", "/opt/cni/bin")):
        for folder in filter(None, (fields.get((*_RUNTIME, "cni", name + s)) for s in ("", "s"))):
            if own not in (each.rstrip("/") for each in folder.each):
                yield folder.warn(f"`cni` and `cniPlugins` install into {own}")
