"""Stand-ins for the suite's test images, for a lab that can reach no registry."""

import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

from conformance import programs
from kubeloft.offline.packages import archives, debian, go, host, recipes
from kubeloft.offline.packages.archives import Entries, Folder, Link
from kubeloft.offline.packages.images import Image
from kubeloft.toolchain import progress, supply
from kubeloft.toolchain.store import Store

VERSION = "1.34.3"  # The tags below are from its test/utils/image/manifest.go.
_REPOSITORY = "registry.k8s.io/e2e-test-images"
# For KUBE_TEST_REPO_LIST. The etcd stand-in is not the version that its tag says, so it must not
# have the name under which other lab clusters would pull it.
REPOSITORIES = f"gcEtcdRegistry: {_REPOSITORY}\n"
_ETCD = "3.6.5"  # The cluster's own, which is built already.
_SETUID = "usr/bin/nnp"
_PAGES = "usr/local/apache2/htdocs"
# Path in the image: the program and its Debian package. BusyBox's own take other options.
_NETWORK_TOOLS = {
    "usr/bin/curl": ("curl", "curl"),
    "usr/bin/dig": ("dig", "bind9-dnsutils"),
    "usr/bin/getent": ("getent", "libc-bin"),
    "usr/bin/nc": ("nc.openbsd", "netcat-openbsd"),
    "usr/bin/nslookup": ("nslookup", "bind9-dnsutils"),
}


def publish() -> None:
    """Add them to the bundle from which every lab cluster pulls its images."""
    store = Store(supply.lab_folder())
    with progress.step("Making the test images"), tempfile.TemporaryDirectory() as scratch:
        for name, image in _images():
            layers = [_layer(Path(scratch, str(n)), each) for n, each in enumerate(image.layers)]
            store.add_image(f"{_REPOSITORY}/{name}", host.arch(), layers, image.config)


def _images() -> Iterator[tuple[str, Image]]:
    built, sources = programs.build(VERSION), programs.source(VERSION) / "test/images"
    # Debian's BusyBox shell drops variables with a dash in their name, and runs its own `nc`
    # whatever is on PATH.
    shell: Entries = {**debian.program("bash", "usr/bin/bash"), "usr/bin/sh": Link("bash")}
    busybox = {**debian.base(), **shell}
    tools = dict(busybox)
    for path, (program, package) in _NETWORK_TOOLS.items():
        tools |= debian.program(program, path, package)
    agnhost = [tools, _agnhost(built, sources)]
    nautilus = {each.name: each for each in (sources / "nautilus/html").iterdir()}
    server = {**debian.SKELETON, "sample-apiserver": built / "sample-apiserver"}
    etcd = {**debian.SKELETON, "usr/local/bin/etcd": go.build(recipes.etcd(_ETCD)) / "etcd"}

    yield "agnhost:2.56", Image(agnhost, ["/agnhost"], ["pause"])
    yield "busybox:1.37.0-1", Image([busybox], command=["sh"])
    yield "etcd:3.6.4-0", Image([etcd], command=["etcd"])
    yield "jessie-dnsutils:1.7", Image([tools], command=["bash"])
    yield "nautilus:1.7", Image([*agnhost, nautilus], ["/agnhost"], ["test-webserver"])
    yield "nonewprivs:1.3", Image([busybox, {_SETUID: built / "nnp"}], command=["nnp"])
    yield "nonroot:1.4", Image([busybox], command=["sh"], user="1234")
    yield "sample-apiserver:1.29.2", Image([server], ["/sample-apiserver"])
    for name in ("httpd:2.4.38-4", "httpd:2.4.39-4", "nginx:1.14-4", "nginx:1.15-4"):
        yield name, _web_server(busybox, name)


def _agnhost(built: Path, sources: Path) -> Entries:
    user = "user-defined-in-image"
    return {
        "agnhost": built / "agnhost",
        "agnhost-2": Link("agnhost"),
        "localhost.crt": sources / "agnhost/porter/localhost.crt",
        "localhost.key": sources / "agnhost/porter/localhost.key",
        "uploads": Folder(),
        "etc/passwd": f"{debian.SKELETON['etc/passwd']}{user}:x:1000:1000::/:/bin/sh\n",
        "etc/group": f"{debian.SKELETON['etc/group']}{user}:x:1000:\n"
        f"group-defined-in-image:x:50000:{user}\n",
    }


def _web_server(busybox: Entries, name: str) -> Image:
    # The name gives each its own digest, or a pod's status could show another's tag.
    page = {f"{_PAGES}/index.html": f"It works!\n{name}\n"}
    # As PID 1, httpd would ignore SIGTERM, and each deletion would take the whole grace period.
    serve = f"trap 'exit 0' TERM; httpd -f -p 80 -h /{_PAGES} & wait"
    return Image([busybox, page], command=["sh", "-c", serve])


def _layer(path: Path, entries: Entries) -> Path:
    archives.write(path, {name: each for name, each in entries.items() if name != _SETUID})
    if isinstance(program := entries.get(_SETUID), Path):
        # Without the bit, the test that forbids privilege escalation could not fail.
        with tarfile.open(path, "a") as archive, program.open("rb") as file:
            info = tarfile.TarInfo(_SETUID)
            info.size, info.mode = program.stat().st_size, 0o4755
            archive.addfile(info, file)
    return path
