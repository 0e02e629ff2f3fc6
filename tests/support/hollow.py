"""The whole graph on the real engine, with no machine behind it and no connection made.

stack = hollow.stack(stacks, pools=pools(3, 2))
"""

import shutil

PROGRAM = "from tests.support.hollow import main\n\nmain()\n"
# Steps look in the project's venv/bin first. Only those that make keys run for real.
_STEP = """#!/bin/sh
echo "$1" >>steps.log
case $1 in seed | pki | admin) exec '{real}' "$1" ;; esac
cat >/dev/null
[ ! -e "fail-$1" ] || exit 1
case $1 in
  lab) echo '{{"id": "'$$'", "addresses": ["192.0.2.1", "2001:db8::1"], "path": "/disk"}}' ;;
  prepare) echo $$ ;;
  founders) echo '[]' ;;
esac
"""


def stack(stacks, apply=True, **config):
    made = stacks(program=PROGRAM, **{"cni": {"kind": "none"}} | config)
    step = made.folder / "venv/bin/kubeloft-step"
    step.parent.mkdir(parents=True)
    step.write_text(_STEP.format(real=shutil.which(step.name, path=made.environment["PATH"])))
    step.chmod(0o755)
    (made.folder / "kubeconfig").touch()
    if apply:
        made.pulumi("up")
    return made


def main():
    import pulumi_kubernetes
    from pulumi_command import local, remote

    from kubeloft import stack
    from kubeloft.bootstrap import access

    def on_no_machine(name, connection, create, **rest):
        verb = name.rpartition("-")[2]
        return local.Command(name, create=f"venv/bin/kubeloft-step {verb}", **rest)

    remote.Command = on_no_machine
    access.provider = lambda name, _plan, _kubeconfig, opts: pulumi_kubernetes.Provider(
        f"{name}-kubernetes", kubeconfig="", render_yaml_to_directory="objects", opts=opts
    )
    stack.main()
