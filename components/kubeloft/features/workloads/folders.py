"""Finds files in the project."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

_MAX_ENTRIES = 20_000


def root() -> Path:
    """The program and the `kubeloft` command may both run in a folder below it."""
    here = Path.cwd()
    return next((each for each in (here, *here.parents) if (each / "Pulumi.yaml").is_file()), here)


def walk(top: Path, skip: Callable[[Path], bool]) -> Iterator[Path]:
    """All that is not a folder, in a fixed order. Follows links, except one that leads back up."""
    pending: list[tuple[Path, tuple[str, ...]]] = [(top, ())]
    for _ in range(_MAX_ENTRIES):
        if not pending:
            return
        path, above = pending.pop()
        if not path.is_dir():
            yield path
        elif (real := os.path.realpath(path)) not in above:
            inside = sorted((each for each in path.iterdir() if not skip(each)), reverse=True)
            pending += [(each, (*above, real)) for each in inside]
    raise OSError(0, f"it holds more than {_MAX_ENTRIES:,} files")


def content(file: Path, limit: int) -> bytes:
    size = file.stat().st_size
    if not file.is_file():  # Reading a pipe might never end.
        raise OSError(0, "it is not a regular file")
    if size > limit:
        raise OSError(0, f"it is larger than {limit >> 20} MiB")
    return file.read_bytes()


def shown(path: Path | str, root: Path) -> str:
    return Path(os.path.relpath(path, root)).as_posix()
