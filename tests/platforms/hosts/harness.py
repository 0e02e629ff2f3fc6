"""Existing hosts, for the platform contract."""

from kubeloft import sshkeys

SEED = "ab" * 16
IDS = ("control-1", "control-2", "control-3", "apps-1", "apps-2")
STACK = {"network": {"nodes": "192.0.2.0/24", "adminAccess": ["203.0.113.0/24"]}}
CONFIG = {
    "kind": "hosts",
    "user": "admin",
    "privateKey": sshkeys.private(SEED, "login"),
    "apiAddress": "192.0.2.10",
    "bastion": {"login": "gate.example", "hostKey": sshkeys.public(SEED, "bastion")},
    "hosts": {
        id: {"address": f"192.0.2.{number}", "hostKey": sshkeys.public(SEED, id)}
        for number, id in enumerate(IDS, 11)
    },
}
calls = outputs = None
