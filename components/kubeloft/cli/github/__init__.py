"""`kubeloft github`: the workflows, and the two of their steps that are more than one command."""

from importlib.resources import files

import cyclopts

app = cyclopts.App(name="github")
app.command("kubeloft.cli.github.stacks:stacks", name="stacks")
app.command("kubeloft.cli.github.comment:comment", name="comment")

_FILES = (
    "actions/kubeloft/action.yml",
    "workflows/destroy.yml",
    "workflows/preview.yml",
    "workflows/up.yml",
)
_INSTALL = "python3 -m venv .venv && .venv/bin/pip install --quiet -r requirements.txt"


def workflows(install: str = _INSTALL) -> dict[str, str]:
    """The text of each file, by its path in a project. `install` fills `.venv`."""
    texts = {f".github/{name}": (files(__name__) / name).read_text() for name in _FILES}
    return {path: text.replace(_INSTALL, install) for path, text in texts.items()}
