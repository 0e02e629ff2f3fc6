"""The Pulumi programs of test_engine.py. Each runs in an old and a new edition."""

import json
import os

import pulumi
from pulumi_command import local, remote

NEW = os.environ["EDITION"] == "new"
CONNECTION = json.loads(os.environ["CONNECTION"])
secret = pulumi.Output.secret


def pick(old, new):
    return new if NEW else old


def here(name, options=None, **inputs):
    return local.Command(name, opts=pulumi.ResourceOptions(**options or {}), **inputs)


def there(name, options=None, login=None, **inputs):
    connection = CONNECTION | (login or {})
    return remote.Command(
        name, connection=connection, opts=pulumi.ResourceOptions(**options or {}), **inputs
    )


def lifecycle():
    here("untouched", create="echo $$")
    there("untouched-remote", create="cat", stdin=secret("hush"), login={"proxy": CONNECTION})
    _triggers()
    _ignored()
    _unknowns()
    here("secret-stdin", stdin=pick("a", secret("a")))
    user = {"user": pick("tester", "other")}
    there("replace-on-part", {"replace_on_changes": ["connection.user"]}, user)
    there("replace-on-whole", {"replace_on_changes": ["connection"]}, user)
    here("secret-outputs", {"additional_secret_outputs": ["stdout", "stdin"]}, stdin="a")
    for name, first in ("create-first", False), ("delete-first", True):
        here(
            name,
            {"delete_before_replace": first},
            create=f'echo "create $(cat) $A" >> {name}',
            delete=f'echo "delete $(cat) $A" >> {name}',
            stdin=pick("old", "new"),
            environment={"A": pick("1", "2")},
            triggers=[NEW],
        )


def _triggers():
    for name, (old, new) in {
        "added": (None, ["a"]),
        "emptily-added": (None, []),
        "removed": (["a"], None),
        "grown": (["a"], ["a", "b"]),
        "shrunk": (["a", "b"], ["a"]),
        "changed": ([1], [True]),
        "nested": ([{"a": [1]}], [{"a": [2]}]),
        "turned-secret": (["a"], [secret("a")]),
        "asset": ([pulumi.StringAsset("a")], [pulumi.StringAsset("b")]),
    }.items():
        here(f"trigger-{name}", update="exit 1", triggers=pick(old, new))
    here("same-asset", triggers=[pulumi.StringAsset("a")])


def _ignored():
    script = pick("echo old", "echo new")
    here("ignored-one", {"ignore_changes": ["create"]}, create=script)
    here("ignored-but-replaced", {"ignore_changes": ["create"]}, create=script, triggers=[NEW])
    unknown = here("ignored-source", create=script).stdout
    added = pick({}, {"stdin": unknown, "triggers": [1]})
    here("ignored-all", {"ignore_changes": ["*"]}, create=script, **added)


def _unknowns():
    # Runs again in the new edition, and prints what it printed before.
    host = here("source", create=f"echo {CONNECTION['host']}", stdin=pick("a", "b")).stdout
    here("unknown-stdin", stdin=host)
    here("unknown-trigger", triggers=[host])
    there("unknown-host", login={"host": host})
    here("unknown-secrets", stdin=secret(host), environment={"A": secret(host)})
    here("unknown-secret-list", triggers=secret([host]))
    extended = here("extended", create='echo "${A-}"', environment=pick(None, {"A": "a"}))
    here("after-extended", stdin=extended.stdout)


def failures():
    here("update", create=pick("echo old", "echo new; exit 3"))
    if NEW:
        here("create", create="exit 3")
        here("binary", create=r"printf '\377'", logging="none")
        here("timeout", {"custom_timeouts": pulumi.CustomTimeouts("1s")}, create="exec sleep 60")
        here("loud", create="head -c 1300000 /dev/zero | tr '\\0' x; exit 4", logging="none")
    else:
        here("delete", delete="exit 3")


def secret_unknown_trigger():
    here("dependent", triggers=[secret(here("source", create="echo a").stdout)])


def interrupted():
    here("local", create="touch local-began; exec sleep 60")
    there("remote", create="touch remote-began; until [ -e go ]; do sleep 0.05; done; echo done")
