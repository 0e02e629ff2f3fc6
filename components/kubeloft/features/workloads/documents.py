"""Reads YAML and JSON as kubectl does, within limits. No message quotes the file's values."""

import codecs
import json
import math
import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import yaml

MAX_BYTES, MAX_VALUES, MAX_DEPTH = 16 * 2**20, 1_000_000, 100
_TAG = "tag:yaml.org,2002:"
_WORDS: dict[str, Any] = {
    spelling: value
    for value, words in {True: "y yes on true", False: "n no off false", None: "~ null"}.items()
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO][0-7]+|(0[0-7]*)|[1-9][0-9]*)")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_BLANK = re.compile(r"\s*")
_MERGE, _NO_KEY = object(), object()


class Unreadable(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


class Document(NamedTuple):
    line: int
    value: Any
    values: int  # How many it holds, with its aliases expanded.


def read(content: bytes) -> Iterator[Document]:
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # As PowerShell writes.
    try:
        text = content.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise Unreadable(content.count(b"\n", 0, error.start) + 1, "it is not UTF-8") from None
    if text.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):  # YAML may begin with a brace too.
            return iter(list(_json(text)))
    return _yaml(text)


def _json(text: str) -> Iterator[Document]:
    decoder, end, line = json.JSONDecoder(), 0, 1
    while (start := _skip_blanks(text, end)) < len(text):
        line += text.count("\n", end, start)
        value, end = decoder.raw_decode(text, start)
        level, total = [value], 0
        for depth in range(MAX_DEPTH + 2):
            total += len(level)
            _check_limits(line, total, 0, depth if level else 0)
            for each in level:
                _check_number(line, each)
            inner = (v.values() if isinstance(v, dict) else v for v in level if _is_collection(v))
            if not (level := [each for values in inner for each in values]):
                break
        yield Document(line, value, total)
        line += text.count("\n", start, end)


def _skip_blanks(text: str, start: int) -> int:
    return found.end() if (found := _BLANK.match(text, start)) else start


def _is_collection(value: Any) -> bool:
    return isinstance(value, dict | list)


@dataclass
class _Value:
    value: Any
    line: int
    count: int = 1
    size: int = 0
    depth: int = 0
    anchor: str | None = None
    key: Any = _NO_KEY  # In a map that is being read, the key that waits for its value.


def _yaml(text: str) -> Iterator[Document]:
    """From the parser's events, so that an alias is measured and never expanded."""
    anchors: dict[str | None, _Value] = {}
    within: list[_Value] = []
    count = size = 0
    for line, event in _events(text):
        if isinstance(event, yaml.CollectionEndEvent):
            done = within.pop()
        elif isinstance(event, yaml.ScalarEvent):
            done = _Value(_scalar(line, event), line, size=len(event.value), anchor=event.anchor)
            count, size = count + 1, size + done.size
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise Unreadable(line, "an alias has no anchor; quote text that begins with *")
            done = anchors[event.anchor]
            count, size = count + done.count, size + done.size
        elif isinstance(event, yaml.CollectionStartEvent):
            empty: Any = {} if isinstance(event, yaml.MappingStartEvent) else []
            within.append(_Value(empty, line, anchor=event.anchor))
            count += 1
            _check_limits(line, count, size, len(within))
            continue
        else:
            continue
        _check_limits(line, count, size, len(within) + done.depth)
        if done.anchor:
            anchors[done.anchor] = done
        if within:
            _add(within[-1], done, line, top=len(within) == 1)
        else:
            yield Document(done.line, done.value, done.count)


def _events(text: str) -> Iterator[tuple[int, yaml.Event]]:
    try:
        for event in yaml.parse(text, yaml.CSafeLoader):
            yield event.start_mark.line + 1 if event.start_mark else 1, event
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise Unreadable(line, f"it is not valid YAML: {error.problem}") from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise Unreadable(line, "it holds a control character") from None


def _add(parent: _Value, child: _Value, line: int, *, top: bool) -> None:
    parent.count += child.count
    parent.size += child.size
    parent.depth = max(parent.depth, child.depth + 1)
    value = "<<" if child.value is _MERGE else child.value
    if isinstance(parent.value, list):
        parent.value.append(value)
    elif parent.key is _NO_KEY:
        parent.key = _MERGE if child.value is _MERGE else _key(line, value)
        # Elsewhere the last of two wins, as in kubectl. Here a whole object would be lost.
        if top and parent.key == "kind" and "kind" in parent.value:
            raise Unreadable(line, "a second `kind` in one document; put --- between objects")
    else:
        if parent.key is _MERGE:
            bases = value if isinstance(value, list) else [value]
            if not all(isinstance(each, dict) for each in bases):
                raise Unreadable(line, "<< takes a map, or a list of maps")
            for base in reversed(bases):
                parent.value.update(base)
        else:
            parent.value[parent.key] = value
        parent.key = _NO_KEY


def _key(line: int, value: Any) -> str:
    if value is None or _is_collection(value):
        raise Unreadable(line, "a key must be text; if this is a template, list it under `charts`")
    if isinstance(value, float):
        return f"{value:g}"
    return value if isinstance(value, str) else json.dumps(value)


def _scalar(line: int, event: yaml.ScalarEvent) -> Any:
    """Go's YAML 1.1, in which dates and 22:22 are text, and y and 1e3 are not."""
    text, tag = event.value, (event.tag or "").removeprefix(_TAG)
    if tag in ("str", "timestamp", "!") or (event.style and not tag):
        return text
    if tag == "binary":
        with suppress(ValueError):
            return b64decode(text).decode()
    if tag not in ("", "bool", "float", "int", "merge", "null"):
        raise Unreadable(line, "this tag cannot be read; quote text that begins with !")
    if text == "<<":
        return _MERGE
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    digits = text.replace("_", "")
    value: float | None = None
    if len(digits) < 70 and (found := _INTEGER.fullmatch(digits)):
        value = int(digits, 8 if found[2] else 0)
    elif _FLOAT.fullmatch(digits) and math.isfinite(float(digits)):
        value = float(digits)
    elif re.fullmatch(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)", text):
        value = math.nan
    _check_number(line, value)
    return text if value is None else value


def _check_number(line: int, value: Any) -> None:
    """Pulumi holds every number as a double."""
    if isinstance(value, float) and not math.isfinite(value):
        raise Unreadable(line, "JSON has no infinity and no NaN; put it in quotes")
    if isinstance(value, int) and abs(value) > 2**53:
        # Generated CRDs bound their fields by the ends of int64, where rounding does no harm.
        if abs(value) < 2**63 - 1024:
            raise Unreadable(line, "Pulumi would round this number; put it in quotes")
        if abs(value) > 2**64:
            raise Unreadable(line, "this number is too large; put it in quotes")


def _check_limits(line: int, count: int, size: int, depth: int) -> None:
    if count > MAX_VALUES or size > MAX_BYTES:
        raise Unreadable(
            line,
            f"with its aliases the file passes {MAX_VALUES:,} values or {MAX_BYTES >> 20} MiB",
        )
    if depth > MAX_DEPTH:
        raise Unreadable(line, f"it is nested more than {MAX_DEPTH} levels deep")
