"""`kubeloft new` and `kubeloft schema`, which write a project's files."""

import json
import re
import shlex
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path

import yaml

from kubeloft.cli.github import workflows
from kubeloft.errors import KubeloftError
from kubeloft.platforms import KINDS, LAB
from kubeloft.spec.schema import stack_file


def new(folder: Path, /, *, platform: str = LAB) -> None:
    """Write a Pulumi project with one stack, named after its platform, and its GitHub workflows.

    Parameters
    ----------
    folder: Where. It may exist, but no file in it is overwritten.
    platform: Its `platform.kind`, such as aws. An unknown one prints the list.
    """
    if platform not in KINDS:
        raise KubeloftError(f"--platform {platform!r}: expected one of {', '.join(sorted(KINDS))}.")
    example = files(f"kubeloft.platforms.{platform}").joinpath("example.yaml").read_text()
    if platform != LAB:
        example += "  kubeloft:hardening: cis  # docs/hardening.md\n"
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", folder.resolve().name).strip("-.")[:100] or "cluster"
    # With no toolchain named, Pulumi takes that of any uv.lock or poetry.lock in a folder above.
    runtime = {"name": "python", "options": {"toolchain": "pip"}}
    settings = {"name": name, "runtime": runtime, "stackConfigDir": "stacks"}
    stack = f"stacks/Pulumi.{platform}.yaml"
    contents = {
        "Pulumi.yaml": yaml.safe_dump(settings, sort_keys=False),
        "__main__.py": "from kubeloft.stack import main\n\nmain()\n",
        "requirements.txt": f"{_requirement(platform)}\n",
        stack: f"# yaml-language-server: $schema=schema.json\n{example}",
        "stacks/schema.json": _schema(),
        **workflows(),
    }
    if taken := [each for each in contents if (folder / each).exists()]:
        raise KubeloftError(f"{folder} has {', '.join(taken)} already; choose another folder.")
    if not (folder / ".gitignore").exists():
        contents[".gitignore"] = ".kubeloft/\n.venv/\n__pycache__/\n"
    try:
        for path, text in contents.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text)
    except OSError as error:
        raise KubeloftError(f"Cannot write {error.filename}: {error.strerror}.") from None
    print(
        f"Wrote {folder}. Look over {stack}, then:\n  cd {shlex.quote(str(folder))}\n  kubeloft up"
    )


def schema() -> None:
    """Print the JSON Schema of stack files. Use it as: kubeloft schema > stacks/schema.json."""
    print(_schema(), end="")


def _schema() -> str:
    return json.dumps(stack_file(), indent=1) + "\n"


def _requirement(platform: str) -> str:
    """This very kubeloft, from wherever it was installed."""
    own = distribution("kubeloft")
    extras = own.metadata.get_all("Provides-Extra") or ()
    name = f"kubeloft[{platform}]" if platform in extras else "kubeloft"
    origin = json.loads(own.read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        return f"{name} @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    return f"{name} @ {origin['url']}" if origin else f"{name}=={own.version}"
