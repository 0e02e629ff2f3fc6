"""Fills artifact bundles from the chosen source."""

from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from kubeloft.errors import KubeloftError
from kubeloft.toolchain import cache, progress, source
from kubeloft.toolchain.store import Store
from kubeloft.versions import Arch, Artifacts


def fill(store: Store, artifacts: Artifacts) -> None:
    """Add whatever `store` lacks."""
    if _complete(store, artifacts):
        return
    # Imported here so that a warm call pays for neither.
    if source.chosen() == "upstream":
        from kubeloft.toolchain import upstream

        progress.say(f"Filling {store.folder} from {source.described()}")
        upstream.fill(store, artifacts)
    else:
        from kubeloft.offline import packages

        packages.fill(store, artifacts)


def try_images(store: Store, images: Sequence[str], arches: Sequence[Arch]) -> list[str]:
    """Add workloads' images, and return those that the source has for no architecture.

    One may be private, or not yet built, or meant for only some of the nodes.
    """
    for image in images:
        for arch in arches:
            try:
                fill(store, Artifacts(images=(image,), arches=(arch,)))
            except KubeloftError as error:
                progress.say(f"warning: {image} for {arch}: {error}")
    return [image for image in images if not any(store.has_image(image, a) for a in arches)]


def problems() -> list[str]:
    """What this machine lacks for the chosen source."""
    from kubeloft.offline.packages import host

    return host.problems() if source.chosen() == "packages" else []


def lab_folder() -> Path:
    """The sources give different bytes under the same names, so each has its own bundle."""
    return cache.root() / "bundles" / source.chosen()


def lab_bundle(artifacts: Artifacts) -> Store:
    """Return the bundle that all of this user's lab clusters share, with `artifacts` in it."""
    folder = lab_folder()
    folder.mkdir(parents=True, exist_ok=True)
    store = Store(folder)
    # Checked before the lock, so that one cluster's long build holds up no other.
    if not _complete(store, artifacts):
        with FileLock(f"{folder}.lock"):
            fill(store, artifacts)
    return store


def try_lab_images(images: Sequence[str], arches: Sequence[Arch]) -> None:
    store = lab_bundle(Artifacts())
    if not _complete(store, Artifacts(images=tuple(images), arches=tuple(arches))):
        with FileLock(f"{store.folder}.lock"):
            try_images(store, images, arches)


def _complete(store: Store, artifacts: Artifacts) -> bool:
    return all(map(store.has_file, artifacts.downloads)) and all(
        store.has_image(image, arch) for image in artifacts.images for arch in artifacts.arches
    )
