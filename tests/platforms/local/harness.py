"""What the lab would answer."""

import json
import zlib

CONFIG = {"kind": "local"}
calls = outputs = None


def prints(inputs):
    request = json.loads(inputs["stdin"])
    number = zlib.crc32(request.get("name", "").encode())
    answers = {
        "machine": {"id": f"{number:08x}", "addresses": [f"10.213.0.{10 + number % 240}"]},
        "attach": {"path": "/mnt/disks/registry"},
    }
    return json.dumps(answers.get(request.get("verb"), {}))
