"""Parses a stack's configuration into a `ClusterSpec`, or lists all that is wrong with it."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from kubeloft.model import word
from kubeloft.spec.cluster import ClusterSpec

Path = tuple[str | int, ...]
_TEXT_KEYS = ("name", "version")
_SECRET_WORDS = ("password", "key", "secret", "token", "proxy", "url")
_NOT_SECRET = ("encryptionKey", "sshKey", "mode", "kubeProxy", "noProxy")
_ADVICE = {
    "missing": "missing; add it",
    "string_type": "expected text; put it in quotes",
    "int_parsing": "expected a whole number",
    "int_type": "expected a whole number",
    "int_from_float": "expected a whole number",
    "bool_parsing": "expected true or false",
    "bool_type": "expected true or false",
    "dict_type": "expected keys with values",
    "model_type": "expected keys with values",
    "model_attributes_type": "expected keys with values",
    "union_tag_not_found": "needs a `kind`",
}


@dataclass(frozen=True)
class Reading:
    spec: ClusterSpec | None  # With any faulty keys left out, so that the rest can be checked.
    problems: Sequence[str]
    faulty: Sequence[str]  # Those keys.


def decode(config: Mapping[str, str]) -> dict[str, Any]:
    """Pick kubeloft's keys from Pulumi's configuration, in which structures are JSON text."""
    data: dict[str, Any] = {}
    for full, text in config.items():
        namespace, _, key = full.partition(":")
        if namespace == "kubeloft":
            data[key] = text
            if key not in _TEXT_KEYS:
                with suppress(ValueError):
                    data[key] = json.loads(text)
    return data


def read(data: Mapping[str, Any], secret_keys: Collection[str] = ()) -> Reading:
    """No value under one of `secret_keys` shows in a problem."""
    try:
        return Reading(ClusterSpec.model_validate(data), [], [])
    except ValidationError as error:
        errors = error.errors(include_url=False)
    rest, problems, faulty = deepcopy(dict(data)), [], []
    if sum(_make_text(rest, each) for each in errors):
        return read(rest, secret_keys)
    for each in errors:
        path = _path(data, each)
        key = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in path).removeprefix(".")
        problems.append(f"{key}: {_describe(each, path, secret=path[0] in secret_keys)}")
        faulty.append(key)
        _drop(rest, path)
    try:
        spec = ClusterSpec.model_validate({"version": "1.34"} | rest)
    except ValidationError:
        spec = None
    return Reading(spec, list(dict.fromkeys(problems)), faulty)


def _make_text(data: Any, error: ErrorDetails) -> bool:
    """Where text is wanted, take 12 for "12": `pulumi config set --path` stores it so."""
    value, path = error["input"], _path(data, error)
    if error["type"] != "string_type" or not isinstance(value, int) or not path:
        return False
    if isinstance(value, bool) and not {"labels", "tags", "taints"} & set(path):
        return False
    for part in path[:-1]:
        data = data[part]
    if certain := data[path[-1]] == value:
        data[path[-1]] = json.dumps(value)
    return bool(certain)


def _path(data: Any, error: ErrorDetails) -> Path:
    """The error's place as the user wrote it, without the names of pydantic's union members."""
    path: list[str | int] = []
    tagged = None
    for index, part in enumerate(error["loc"], 1):
        if isinstance(data, dict) and data is not tagged and part == word(data.get("kind")):
            tagged = data  # A kind may also be the name of one of its keys, as `hosts` is.
        elif (isinstance(data, dict) and part in data) or (
            isinstance(data, list) and isinstance(part, int)
        ):
            data = data[part]  # type: ignore[index]
            path.append(part)
        elif error["type"] == "missing" and index == len(error["loc"]):
            path.append(part)
    return tuple(path)


def _describe(error: ErrorDetails, path: Path, *, secret: bool) -> str:
    kind, value, context = error["type"], error["input"], error.get("ctx", {})
    if kind == "extra_forbidden":
        return "unknown key; " + _suggest(str(path[-1]), _siblings(error["loc"]))
    if kind == "union_tag_invalid":
        choices = context["expected_tags"].replace("'", "").split(", ")
        return f"unknown kind {context['tag']!r}; {_suggest(context['tag'], choices)}"
    advice = _ADVICE.get(kind) or error["msg"].removeprefix("Value error, ")
    advice = advice.replace("Input should be", "expected")
    named = f"{path[0]} {path[-1]}".lower()
    secret |= path[-1] not in _NOT_SECRET and any(word in named for word in _SECRET_WORDS)
    if secret or kind == "missing" or isinstance(value, dict) or "@" in str(value):
        return advice
    shown = json.dumps(value, ensure_ascii=False, default=str)
    return f"{shown if len(shown) < 80 else shown[:76] + '...'}: {advice}"


def _suggest(word: str, choices: Sequence[str]) -> str:
    by_case = {each.lower(): each for each in choices}
    if close := get_close_matches(word.lower(), by_case, n=1, cutoff=0.7):
        return f"did you mean `{by_case[close[0]]}`?"
    return f"expected one of {', '.join(choices)}"


def _siblings(location: Path) -> list[str]:
    """The keys that may stand where the unknown one does."""
    schema = ClusterSpec.model_json_schema()

    def options(node: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
        if "$ref" in node:
            node = schema["$defs"][node["$ref"].rpartition("/")[2]]
        yield node
        for each in (*node.get("anyOf", ()), *node.get("oneOf", ())):
            yield from options(each)

    def inside(node: Mapping[str, Any], part: str | int) -> Any:
        if part in (mapping := node.get("discriminator", {}).get("mapping", {})):
            return {"$ref": mapping[part]}
        own = node.get("properties", {}).get(part)
        return own or node.get("items") or node.get("additionalProperties")

    nodes = [schema]
    for part in location[:-1]:
        found = [inside(each, part) for node in nodes for each in options(node)]
        nodes = [each for each in found if isinstance(each, dict)][:1] or nodes
    return [key for node in nodes for each in options(node) for key in each.get("properties", ())]


def _drop(data: Any, path: Path) -> None:
    path = path[: next((i for i, part in enumerate(path) if isinstance(part, int)), len(path))]
    with suppress(KeyError, TypeError):
        for part in path[:-1]:
            data = data[part]
        del data[path[-1]]
