import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from kubeloft.errors import KubeloftError
from kubeloft.lifecycle import lock
from kubeloft.lifecycle.drain import drain
from tests.rollout.fakes import ROLLOUT, Api


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(lock, "_POLL_SECONDS", 0.005)


@pytest.mark.parametrize("slots", [1, 2, 3])
def test_as_many_nodes_as_there_are_slots_are_disturbed_at_once_and_no_more(slots):
    api, inside, counts, full = Api(), set(), [], threading.Barrier(slots)

    def disturb(node):
        with lock.hold(api, "workers", slots, node, 60):
            inside.add(node)
            full.wait(30)
            counts.append(len(inside))
            full.wait(30)
            inside.remove(node)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(disturb, "abcdef"))

    assert counts == [slots] * 6


def test_those_that_wait_stop_if_the_holder_fails_and_the_next_run_goes_on(monkeypatch):
    api, waiting = Api(), threading.Event()
    monkeypatch.setattr(lock, "say", lambda _: waiting.set())

    def take(node):
        with lock.hold(api, "workers", 1, node, 60):
            return node

    with ThreadPoolExecutor() as pool:
        holder = lock.hold(api, "workers", 1, "a", 60)
        holder.__enter__()
        second = pool.submit(take, "b")
        assert waiting.wait(30)
        holder.__exit__(ValueError, ValueError(), None)
        with pytest.raises(KubeloftError, match="b was left alone, since a failed"):
            second.result()

    with pytest.raises(KubeloftError, match="late was left alone, since a failed"):
        take("late")
    monkeypatch.setattr(lock.os, "getppid", lambda: 0)
    assert take("b") == "b"


def test_a_killed_holder_loses_its_turn_and_its_cordon(monkeypatch):
    monkeypatch.setattr(lock, "_LIFE_SECONDS", 0.05)
    api = Api()
    api.node("a")
    api.add("Lease", "kubeloft-workers-0", spec={"holderIdentity": "a"})
    drain(api, "a", ROLLOUT, lambda: None)
    assert api.cordoned("a")

    with lock.hold(api, "workers", 1, "b", 60):
        assert not api.cordoned("a")


def test_a_holder_that_lost_its_lease_stops_and_leaves_the_new_holder_alone(monkeypatch):
    api = Api()
    first = lock.hold(api, "workers", 1, "a", 60)
    confirm = first.__enter__()  # Its first heartbeat is 5 s away.
    monkeypatch.setattr(lock, "_POLL_SECONDS", 30)

    with lock.hold(api, "workers", 1, "b", 60):
        first.__exit__(None, None, None)

        assert api.get("Lease", "kubeloft-workers-0")["spec"]["holderIdentity"] == "b"
        with pytest.raises(KubeloftError, match="a lost the rollout lock"):
            confirm()
