"""Which values of a stack's configuration are Pulumi secrets. Pulumi tells only the top key."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from copy import deepcopy
from functools import reduce
from operator import getitem
from typing import Any

from pydantic import SecretStr

from kubeloft.spec.stack_file import StackFile

Path = tuple[str | int, ...]
_COMPONENTS = ("apiServer", "controllerManager", "scheduler")


def find(data: Mapping[str, Any], keys: Collection[str], file: StackFile | None) -> dict[Path, str]:
    """If the stack file does not show which part of a key is the secret, all of it counts."""
    marked = list(file.secure()) if file else []
    marked += [(key,) for key in keys if not any(each[0] == key for each in marked)]
    texts = _texts((), data) if marked else ()
    return {path: text for path, text in texts if any(path[: len(m)] == m for m in marked)}


def typed(data: Mapping[str, Any], secrets: Mapping[Path, str]) -> dict[str, Any]:
    """With each secret file and command as a `SecretStr`."""
    result = deepcopy(dict(data))
    for path, text in secrets.items():
        own = path[path.index("os") + 1 :] if path[0] in ("os", "pools") and "os" in path else ()
        if path[0] in _COMPONENTS:
            own = path[1:]
        if own[:1] in (("files",), ("commands",)) and own[2:] in ((), ("text",)):
            holder: Any = reduce(getitem, path[:-1], result)  # type: ignore[arg-type]
            holder[path[-1]] = SecretStr(text)
    return result


def hidden(messages: Iterable[str], secrets: Mapping[Path, str]) -> Iterator[str]:
    """As Pulumi hides them in its own output, which leaves the shortest alone."""
    texts = sorted((each for each in secrets.values() if len(each) > 2), key=len, reverse=True)
    for message in messages:
        yield reduce(lambda said, text: said.replace(text, "[secret]"), texts, message)


def _texts(path: Path, value: Any) -> Iterator[tuple[Path, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, Mapping | list):
        for key, each in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _texts((*path, key), each)
