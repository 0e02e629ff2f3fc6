"""Turns at disturbing nodes, as Leases that expire if their holder is killed."""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from kubeloft.errors import KubeloftError
from kubeloft.ops.kube import SYSTEM, Json, Kube
from kubeloft.ops.waiting import say

_LIFE_SECONDS = 20
_BEAT, _FAILURE = "kubeloft.io/beat", "kubeloft.io/failure"


@contextmanager
def turn(kube: Kube, group: str, slots: int, node: str, longest: float) -> Iterator[None]:
    """Hold one of a group's slots. If a holder fails, those that wait for it stop too."""
    name = _acquire(kube, [f"kubeloft-{group}-{n}" for n in range(slots)], node, longest)
    over = threading.Event()

    def note(body: Json) -> None:
        with suppress(KubeloftError):  # At worst the lease expires.
            kube.patch("Lease", name, body, SYSTEM)

    def beat() -> None:
        while not over.wait(_LIFE_SECONDS / 4):
            note({"metadata": {"annotations": {_BEAT: uuid.uuid4().hex}}})

    threading.Thread(target=beat, daemon=True).start()
    failure = {_FAILURE: f"{node} {uuid.uuid4().hex}"}
    try:
        yield
        failure = {}
    finally:
        over.set()
        note({"metadata": {"annotations": failure}, "spec": {"holderIdentity": None}})


def _acquire(kube: Kube, names: list[str], node: str, longest: float) -> str:
    # Expiry is judged by how long a lease stays unchanged here, so no two clocks are compared.
    since: dict[str, float] = {}
    failures: dict[str, str | None] = {}
    while True:
        for name in names:
            lease = kube.get("Lease", name, SYSTEM)
            if lease is None:
                meta = {"name": name, "namespace": SYSTEM}
                if kube.create("Lease", {"metadata": meta, "spec": {"holderIdentity": node}}):
                    return name
                continue
            failure = lease["metadata"].get("annotations", {}).get(_FAILURE)
            if failures.setdefault(name, failure) != failure:
                raise KubeloftError(f"{node} was left alone, since {failure.split()[0]} failed")
            holder, now = lease["spec"].get("holderIdentity"), time.monotonic()
            still = now - since.setdefault(lease["metadata"]["resourceVersion"], now)
            if not holder or still > _LIFE_SECONDS:
                if kube.replace("Lease", lease | {"spec": {"holderIdentity": node}}):
                    return name
                continue
            if holder not in since:
                say(f"waiting for {holder} to finish")
            if now - since.setdefault(holder, now) > longest:
                raise KubeloftError(f"{node}: gave up after {longest:.0f} s waiting for {holder}")
        time.sleep(0.5)
