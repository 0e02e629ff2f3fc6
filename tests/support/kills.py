"""A `pulumi up` that ends as it would if the operator's machine lost power."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress


def up_until(stack, steps, delay):
    """Kill the run `delay` seconds after a step has begun that one of `steps` matches.

    Those are patterns for "OPERATION NAME". Then `kubeloft recover` clears what it leaves.
    """
    stack.write()
    log, output = stack.folder / "killed.json", stack.folder / "killed.txt"
    log.write_text("")
    with output.open("w") as sink:
        run = subprocess.Popen(
            ["pulumi", "up", "--yes", "--skip-preview", "--event-log", log],
            cwd=stack.folder,
            env=stack.environment | {"PULUMI_DEBUG_COMMANDS": "1"},
            stdin=subprocess.DEVNULL,
            stdout=sink,
            stderr=sink,
        )
    try:
        while not (found := [s for s in _begun(log) if re.fullmatch("|".join(steps), s)]):
            assert run.poll() is None, f"it ended before {steps[0]}:\n{output.read_text()[-6000:]}"
            time.sleep(0.2)
        time.sleep(delay)
        assert run.poll() is None, f"it ended before the kill:\n{output.read_text()[-6000:]}"
    finally:
        if run.poll() is None:
            _kill_tree(run.pid)
        run.wait()
    assert '"resOpFailedEvent"' not in log.read_text(), output.read_text()[-6000:]
    print(f"killed {delay:.1f} s after {found[0]}", file=sys.stderr)
    stack.kubeloft("recover", "--stack", "test")


def _begun(log):
    lines = log.read_text().split("\n")[:-1]  # The last may be half written.
    events = (json.loads(line) for line in lines if '"resourcePreEvent"' in line)
    for step in (each["resourcePreEvent"]["metadata"] for each in events):
        if step["op"] != "same":
            yield f"{step['op']} {step['urn'].rpartition('::')[2]}"


def _kill_tree(root):
    """Plugins and steps have process groups of their own."""
    os.kill(root, signal.SIGSTOP)  # So that it records none of their deaths.
    listed = subprocess.run(["ps", "-eo", "pid=,ppid="], capture_output=True, text=True, check=True)
    parents = dict(map(int, line.split()) for line in listed.stdout.splitlines())
    doomed = [root]
    for each in doomed:
        doomed.extend(pid for pid, parent in parents.items() if parent == each)
    for pid in doomed:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
