"""The `kubeloft` command. It adds only what Pulumi cannot express."""

import sys
from importlib.metadata import version

import cyclopts

from kubeloft.errors import KubeloftError

# Named, not imported, so that each command pays only for its own imports.
_COMMANDS = {
    "new": "new:new",
    "setup": "setup:setup",
    "env": "setup:env",
    "up": "apply:up",
    "down": "apply:down",
    "status": "status:status",
    "check": "check:check",
    "ssh": "login:ssh",
    "doctor": "doctor:doctor",
    "bundle": "bundle:app",
}

app = cyclopts.App(
    name="kubeloft",
    help="One Pulumi stack file to a production Kubernetes cluster.",
    version=lambda: version("kubeloft"),
    default_parameter=cyclopts.Parameter(negative=()),
)
for _name, _home in _COMMANDS.items():
    app.command(f"kubeloft.cli.{_home}", name=_name)


def main() -> None:
    try:
        app()
    except KubeloftError as error:
        sys.exit("\n".join(f"kubeloft: {problem}" for problem in error.problems))
