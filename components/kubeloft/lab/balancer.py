"""The API load balancer. Backends change through haproxy's socket, so it never reloads."""

import os
import socket
from collections.abc import Mapping
from pathlib import Path

from kubeloft.errors import KubeloftError

PORT = 6443
CONFIG = f"""\
global
  nbthread 1
  maxconn 2000
  stats socket /mnt/haproxy.sock mode 600 level admin
defaults
  mode tcp
  retries 3
  option redispatch 1
  timeout connect 1s
  timeout check 5s
  timeout client 24h
  timeout server 24h
  timeout client-fin 30s
listen api
  bind :::{PORT} v4v6
  balance roundrobin
  option httpchk
  http-check send meth GET uri /readyz
  http-check expect status 200
"""
_SERVER = (
    "check check-ssl verify none inter 500 fastinter 250 downinter 250 rise 1 fall 3 "
    "on-marked-down shutdown-sessions"
)
_IN_SERVICE = "0"


def set_backends(folder: Path, wanted: Mapping[str, str]) -> None:
    """Make the backends those given, as addresses by name."""
    rows = [line.split() for line in _ask(folder, "show servers state api").splitlines()[2:]]
    present = {row[3]: row[6] for row in rows if row}
    for name in present.keys() - wanted.keys():
        steps = ("disable server", "shutdown sessions server", "del server")
        _ask(folder, *(f"{step} api/{name}" for step in steps))
    for name, address in wanted.items():
        server = f"api/{name}"
        if name not in present:
            host = f"[{address}]" if ":" in address else address
            answer = _ask(folder, f"add server {server} {host}:{PORT} {_SERVER}")
            if "New server registered" not in answer:
                raise KubeloftError(f"The lab's load balancer refused {name}: {answer.strip()}")
        if present.get(name) != _IN_SERVICE:
            # haproxy takes a server that leaves maintenance for healthy.
            enable = (f"enable health {server}", f"enable server {server}")
            _ask(folder, *enable, f"set server {server} health down")


def _ask(folder: Path, *commands: str) -> str:
    descriptor = os.open(folder, os.O_PATH)  # A socket's path may have only 107 bytes.
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(30)
            connection.connect(f"/proc/self/fd/{descriptor}/haproxy.sock")
            connection.sendall(f"{';'.join(commands)}\n".encode())
            with connection.makefile() as answer:
                return answer.read()
    except OSError as error:
        raise KubeloftError(f"The lab's load balancer does not answer: {error}") from None
    finally:
        os.close(descriptor)
