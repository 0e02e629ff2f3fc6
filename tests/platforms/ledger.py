"""What the address ledger would print, under mocks that keep no state from run to run."""

import json
import zlib
from ipaddress import ip_address


def printed(request):
    """An address follows from the machine's name alone, as it would seem to across runs."""
    first, last = ip_address(request["first"]), ip_address(request["last"])
    size = int(last) - int(first) + 1
    held = {name: str(first + zlib.crc32(name.encode()) % size) for name in request["machines"]}
    return json.dumps({"held": held, "released": []})
