"""Set-up's progress: whole lines on stderr, which suit a log and steps that overlap."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

REMINDER_SECONDS = 60.0


def say(text: str) -> None:
    sys.stderr.write(f"kubeloft: {text}\n")
    sys.stderr.flush()


@contextmanager
def step(label: str, quiet_seconds: float = 0) -> Iterator[None]:
    """Report a step's start and end, and in between that it is still alive.

    A step that ends within `quiet_seconds` is not reported.
    """
    start = time.monotonic()
    over = threading.Event()

    def remind() -> None:
        if quiet_seconds and not over.wait(quiet_seconds):
            say(f"{label} ...")
        while not over.wait(REMINDER_SECONDS):
            say(f"{label}: {time.monotonic() - start:.0f} s so far")

    if not quiet_seconds:
        say(f"{label} ...")
    threading.Thread(target=remind, daemon=True).start()
    try:
        yield
    finally:
        over.set()
    if (seconds := time.monotonic() - start) >= quiet_seconds:
        say(f"{label}: done in {seconds:.0f} s")
