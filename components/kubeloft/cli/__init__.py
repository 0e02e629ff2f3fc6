"""The `kubeloft` command. It adds only what Pulumi cannot express."""

import sys
from importlib.metadata import version

import cyclopts

from kubeloft.errors import KubeloftError

# Named, not imported, so that each command pays only for its own imports.
_COMMANDS = {
    "new": ("new:new", "Write a Pulumi project."),
    "setup": ("setup:setup", "Install all that a stack needs on this machine."),
    "env": ("setup:env", "Print shell commands that put the tools on PATH."),
    "up": ("apply:up", "Set up what is missing, and run `pulumi up`."),
    "down": ("apply:down", "Run `pulumi destroy`."),
    "status": ("status:status", "Show the nodes, etcd, certificate expiry and drift."),
    "explain": ("explain:explain", "Say what `pulumi up` would do to the cluster."),
    "schema": ("schema:schema", "Print the JSON Schema of stack files."),
    "github": ("github:app", "Run a step of the GitHub workflows."),
    "recover": ("recover:recover", "Clear the lock and pending operations of a killed run."),
    "check": ("check:check", "Send traffic through the cluster's network."),
    "ssh": ("login:ssh", "Open a shell on a node, or run a command there."),
    "etcd": ("etcd:app", "Take and list etcd's snapshots."),
    "doctor": ("doctor:doctor", "Name what this machine lacks."),
    "registry": ("registry:app", "Push to the cluster's registry, and keep it tidy."),
    "bundle": ("bundle:app", "Gather and serve what an air-gapped cluster needs."),
}

app = cyclopts.App(
    name="kubeloft",
    help="One Pulumi stack file to a production Kubernetes cluster.",
    version=lambda: version("kubeloft"),
    default_parameter=cyclopts.Parameter(negative=()),
)
for _name, (_home, _help) in _COMMANDS.items():
    app.command(f"kubeloft.cli.{_home}", name=_name, help=_help)


def main() -> None:
    try:
        app()
    except KubeloftError as error:
        sys.exit("\n".join(f"kubeloft: {problem}" for problem in error.problems))
