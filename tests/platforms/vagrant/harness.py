"""What the steps of the `vagrant` platform would print."""

import json
import uuid

from tests.platforms import ledger
from tests.support import debian, recording

CONFIG = {"kind": "vagrant", "provider": "virtualbox"}
SIZE = "4x8"
calls = outputs = None


def prepare():
    debian.require({"vagrant": "vagrant"})


def prints(inputs):
    request = json.loads(inputs["stdin"])
    if inputs["create"].endswith(" leases"):
        return ledger.printed(request)
    return str(uuid.uuid5(uuid.NAMESPACE_URL, request["folder"])) if "folder" in request else ""


def config(platform=None, **keys):
    return recording.stack(CONFIG | (platform or {}), **keys)


def record(config):
    prepare()
    return recording.record(config, prints=prints)
