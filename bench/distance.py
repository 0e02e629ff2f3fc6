"""Puts the operator at a distance from a lab, on kernels without netem too. It needs root."""

import fcntl
import os
import struct
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from ipaddress import ip_network
from queue import SimpleQueue
from threading import Thread

from kubeloft.lab import addresses, links, state, system
from kubeloft.lab.state import Lab

_TUNSETIFF, _TAP_WITHOUT_HEADER = 0x400454CA, 0x1002


@contextmanager
def away(name: str, round_trip: float) -> Iterator[None]:
    """Once the cluster `name` has a network, this host's frames take a slow line to its bridge."""
    with ExitStack() as taps:
        watcher = Thread(target=_divert, args=(name, round_trip / 2, taps), daemon=True)
        watcher.start()
        yield
        watcher.join()


def _divert(name: str, delay: float, taps: ExitStack) -> None:
    def found() -> list[Lab]:
        labs = (lab for lab, network in state.networks().items() if network.name == name)
        return [lab for lab in labs if (lab.folder / "gateway/balancer.pid").exists()]

    system.wait(found, "the lab's network", 120)
    (lab,), near, far = found(), f"near{os.getpid()}", f"far{os.getpid()}"
    ends = [_tap(near), _tap(far)]
    for each in ends:
        taps.callback(os.close, each)
    for source, target in (ends, ends[::-1]):
        frames: SimpleQueue[tuple[float, bytes]] = SimpleQueue()
        Thread(target=_receive, args=(source, frames, delay), daemon=True).start()
        Thread(target=_send, args=(target, frames), daemon=True).start()
    cidr = lab.network().ranges[0]
    system.run("ip", "link", "set", far, "netns", lab.namespace)
    system.run(*links.enter(lab), "ip", "link", "set", "host0", "nomaster")
    system.run(*links.enter(lab), "ip", "link", "set", far, "master", "br0", "up")
    system.run("ip", "link", "set", near, "address", addresses.mac(addresses.HOST), "up")
    system.run("ip", "address", "add", addresses.at(cidr, addresses.HOST), "dev", near)
    for half in ip_network(cidr).subnets():
        system.run("ip", "route", "add", str(half), "dev", near)


def _tap(name: str) -> int:
    descriptor = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(descriptor, _TUNSETIFF, struct.pack("16sH", name.encode(), _TAP_WITHOUT_HEADER))
    return descriptor


def _receive(tap: int, frames: SimpleQueue[tuple[float, bytes]], delay: float) -> None:
    with suppress(OSError):
        while frame := os.read(tap, 65536):
            frames.put((time.monotonic() + delay, frame))


def _send(tap: int, frames: SimpleQueue[tuple[float, bytes]]) -> None:
    while True:
        due, frame = frames.get()
        time.sleep(max(0, due - time.monotonic()))
        with suppress(OSError):  # The other end is not up yet.
            os.write(tap, frame)
