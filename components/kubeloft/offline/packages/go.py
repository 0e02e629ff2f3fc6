"""Builds Go programs from the module proxy, each in a throw-away wrapper module."""

import hashlib
import json
import re
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from filelock import FileLock

from kubeloft.errors import KubeloftError
from kubeloft.offline.packages import conda, host
from kubeloft.toolchain import progress
from kubeloft.toolchain.cache import cached, root

OLDEST = (1, 26, 6)  # What Pulumi's go.mod asks for.
TOOLCHAIN = "go1.26.8"
BOOTSTRAP = "1.26.3"  # conda-forge lags behind, so its Go only fetches the one above.
# Inlining and debug data cost much compile time. The standard library keeps its inlining.
_FLAGS = ("-trimpath", "-gcflags=all=-l -dwarf=false", "-gcflags=std=-dwarf=false")


@dataclass(frozen=True)
class Copy:
    """A writable copy of a module, which takes the module's place."""

    module: str
    version: str
    drop: Mapping[str, str] = field(default_factory=dict)  # File: delete lines with this text.
    duplicate: Mapping[str, str] = field(default_factory=dict)  # New file: existing file.
    require: tuple[str, ...] = ()


@dataclass(frozen=True)
class Recipe:
    name: str
    version: str
    programs: Mapping[str, str]  # File name: Go package. NAME.test is the package's tests.
    require: tuple[str, ...]
    copies: Mapping[str, Copy] = field(default_factory=dict)  # By folder.
    replace: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)
    tags: tuple[str, ...] = ()
    cgo: bool = False
    static: bool = False  # Matters only with cgo.


def build(recipe: Recipe) -> Path:
    """Return the folder that holds the recipe's programs."""

    def make(folder: Path) -> None:
        host.ensure()
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            module = Path(scratch)
            _prepare(recipe, module)
            # Go's cache shares a package only once it is compiled, so one build runs at a time.
            label = f"Building {recipe.name} {recipe.version} with Go"
            with FileLock(root() / "packages/go/compiler.lock"), progress.step(label):
                _compile(recipe, module, folder)

    digest = hashlib.sha256(repr(recipe).encode()).hexdigest()[:8]
    return cached(f"packages/go/{recipe.name}-{recipe.version}-{digest}", make)


def programs(recipe: Recipe, prefix: str = "") -> dict[str, Path]:
    """Return the recipe's programs as the entries of an archive."""
    folder = build(recipe)
    return {prefix + name: folder / name for name in recipe.programs}


def source(module: str, version: str) -> Path:
    """Return a module's read-only folder."""
    with tempfile.TemporaryDirectory() as outside:
        answer = _go(Path(outside), "mod", "download", "-json", f"{module}@{version}")
    return Path(json.loads(answer)["Dir"])


def without_direct(proxies: str) -> str:
    """Keep Go from falling back on each module's own host, which is out of reach."""
    kept = [each for each in re.findall(r"[^,|]+[,|]?", proxies) if each.strip(",| ") != "direct"]
    if not kept:
        raise KubeloftError(
            f"GOPROXY is {proxies!r}, but the packages source needs a module proxy: "
            "name one, or unset it."
        )
    return "".join(kept).rstrip(",|")


def _prepare(recipe: Recipe, module: Path) -> None:
    """Write the wrapper module and download all that it needs."""
    edits = [f"-require={each}" for each in recipe.require]
    edits += [f"-replace={old}={new}" for old, new in recipe.replace.items()]
    _go(module, "mod", "init", "w")
    for name, copy in recipe.copies.items():
        _copy(copy, module / name)
        edits.append(f"-replace={copy.module}=./{name}")
    for name, text in recipe.files.items():
        (module / name).parent.mkdir(parents=True, exist_ok=True)
        (module / name).write_text(text)
    _go(module, "mod", "edit", *edits)
    tags = f"-tags={','.join(recipe.tags)}"
    _go(module, "list", "-deps", tags, *recipe.programs.values(), cgo=recipe.cgo)


def _copy(copy: Copy, folder: Path) -> None:
    host.run("cp", "-r", "--no-preserve=mode", source(copy.module, copy.version), folder)
    for name, text in copy.drop.items():
        lines = (folder / name).read_bytes().splitlines(keepends=True)
        (folder / name).write_bytes(b"".join(line for line in lines if text.encode() not in line))
    for new, existing in copy.duplicate.items():
        shutil.copyfile(folder / existing, folder / new)
    for each in copy.require:
        _go(folder, "mod", "edit", f"-require={each}")


def _compile(recipe: Recipe, module: Path, folder: Path) -> None:
    link = ["-s", "-w", *(f"-X {name}={value}" for name, value in recipe.variables.items())]
    if recipe.static:
        link.append("-linkmode=external -extldflags=-static")
    flags = [*_FLAGS, f"-tags={','.join(recipe.tags)}", f"-ldflags={' '.join(link)}"]
    for name, package in recipe.programs.items():
        verb = ("test", "-c", "-vet=off") if name.endswith(".test") else ("build",)
        _go(module, *verb, *flags, "-o", str(folder / name), package, cgo=recipe.cgo)


def _go(folder: Path, *arguments: str, cgo: bool = False) -> str:
    program, proxies = _toolchain()
    environment = {
        "GOPROXY": proxies,
        "CGO_ENABLED": str(int(cgo)),
        "GOFLAGS": "-buildvcs=false -mod=mod",
        "GOGC": "400",
        "GOOS": "linux",
        "GOARCH": host.arch(),
        "GOTOOLCHAIN": "local",
        "GOWORK": "off",
    }
    return host.run(program, *arguments, cwd=folder, env=environment)


@cache
def _toolchain() -> tuple[str, str]:
    program = shutil.which("go")
    if not program or _version(program) < OLDEST:
        program = str(conda.package("go", BOOTSTRAP) / "go/bin/go")
    proxies = without_direct(host.run(program, "env", "GOPROXY").strip())
    if _version(program) < OLDEST:
        with progress.step(f"Fetching {TOOLCHAIN} as a Go module"):
            newer = {"GOTOOLCHAIN": TOOLCHAIN, "GOPROXY": proxies}
            program = host.run(program, "env", "GOROOT", env=newer).strip() + "/bin/go"
    return program, proxies


def _version(program: str) -> tuple[int, ...]:
    answer = host.run(program, "version", env={"GOTOOLCHAIN": "local"})
    return tuple(map(int, re.findall(r"\d+", answer.split()[2])))
