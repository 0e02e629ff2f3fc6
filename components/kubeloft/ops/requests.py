"""The parts that the requests of many steps share. A step's own is in its folder.

Pulumi's state stores a request and runs it at delete time, so every release must read those of
all earlier ones: a new key is `NotRequired`, and no key changes its name or its type.
"""

from typing import NotRequired

from typing_extensions import TypedDict  # Before Python 3.12, pydantic checks only this one.


class Empty(TypedDict):
    pass


class KeyPair(TypedDict):
    cert: str
    key: str


class Connection(TypedDict):
    """`infra.Login.connection()` or `for_delete()`, with its outputs resolved."""

    host: str
    port: int
    user: str
    privateKey: str
    hostKey: str
    proxy: NotRequired["Connection"]
    seed: NotRequired[str]
    generation: NotRequired[int]


class ApiAccess(TypedDict):
    url: str
    ca: KeyPair
    spares: NotRequired[list[str]]
    trust: NotRequired[str]  # All trusted CAs, once there has been a rotation.


class Rollout(TypedDict):
    maxUnavailable: int
    drainSeconds: int
    forceDrain: bool
    readySeconds: int
    protect: NotRequired[list[str]]


class OnCluster(TypedDict):
    cluster: ApiAccess


class Wait(OnCluster):
    seconds: int
