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
def step(label: str) -> Iterator[None]:
    """Report a step's start and end, and in between that it is still alive."""
    start = time.monotonic()
    over = threading.Event()

    def remind() -> None:
        while not over.wait(REMINDER_SECONDS):
            say(f"{label}: {time.monotonic() - start:.0f} s so far")

    say(f"{label} ...")
    threading.Thread(target=remind, daemon=True).start()
    try:
        yield
    finally:
        over.set()
    say(f"{label}: done in {time.monotonic() - start:.0f} s")
