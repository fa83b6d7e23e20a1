"""YAML and JSON documents, as plain dictionaries and lists.

Scalars follow YAML 1.2: `Off`, `no`, `22:22` and dates stay text, where YAML 1.1 would change them.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from foresail.model.errors import InputError
from foresail.model.units import MIB, format_bytes

MAX_BYTES = 256 * MIB
MAX_DEPTH = 100
MAX_ALIASED = 1_000_000
"""The values that a file's aliases may stand for, all told."""
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")

_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep. Flatten it."
_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(r"[-+]?(?:([0-9]{1,30})|(?:[0-9]{1,30}\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?)")
_SPACE = re.compile(r"\s*")
_STUMBLES = {
    "\t": "Replace the tab with spaces.",
    "\xa0": "Replace the non-breaking space with a plain one.",
    "```": "Delete the ``` lines.",
}
_NO_KEY = object()


def read_documents(path: Path, max_bytes: int = MAX_BYTES) -> list[Any]:
    """Every document in the file, empty ones left out."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    if len(data) > max_bytes:
        raise InputError(f"{path} is larger than {format_bytes(max_bytes)}. Split it into several files.")
    return parse_documents(data, str(path))


def parse_documents(data: bytes, origin: str) -> list[Any]:
    """YAML documents, or JSON values one after another, in UTF-8, UTF-16 or UTF-32."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{origin}, line {line}: this is not Unicode text. Save it as UTF-8.") from None
    try:
        documents = list(_json_values(text, origin))
    except json.JSONDecodeError as error:
        if origin.lower().endswith(JSON_SUFFIXES):
            raise InputError(f"{origin}, line {error.lineno}: not valid JSON. {error.msg}.") from None
        documents = parse_yaml(text, origin)
    return [document for document in documents if document]


def _json_values(text: str, origin: str) -> Iterator[Any]:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(mapping := dict(pairs)) < len(pairs):
            seen: set[str] = set()
            for key, _ in pairs:
                if key in seen:
                    raise InputError(f"{origin}: {_repeated(key)}")
                seen.add(key)
        return mapping

    decoder, at = json.JSONDecoder(object_pairs_hook=unique, parse_int=_plain), 0
    while (at := _skip_space(text, at)) < len(text):
        if text[at] not in "[{":
            raise json.JSONDecodeError("Expecting an object or a list", text, at)
        try:
            value, at = decoder.raw_decode(text, at)
        except RecursionError:
            raise InputError(f"{origin}: {_TOO_DEEP}") from None
        if _is_too_deep(value):
            raise InputError(f"{origin}: {_TOO_DEEP}")
        yield value


def _skip_space(text: str, at: int) -> int:
    return space.end() if (space := _SPACE.match(text, at)) else at


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        inside = (
            child for parent in level for child in (parent.values() if type(parent) is dict else parent)
        )
        if not (level := [child for child in inside if type(child) in (dict, list)]):
            return False
    return True


def parse_yaml(text: str, origin: str, *, strict: bool = True) -> list[Any]:
    """Parse every YAML document in a text. Unless `strict`, a repeated key wins, as it does for Helm."""
    builder, parser, event = _Builder(strict), yaml.CSafeLoader(text), None
    try:
        while event := parser.get_event():
            builder.take(event)
    except InputError as error:
        place, problem = event and event.start_mark, str(error)
    except yaml.MarkedYAMLError as error:
        place, problem = error.problem_mark, f"not valid YAML: {error.problem}. {_advice(text, error)}"
        if "nesting depth" in problem:  # the parser looks ahead, and so may meet its own limit before ours
            problem = _TOO_DEEP
    except yaml.YAMLError:
        place, problem = None, "it holds control characters. Save it as plain text."
    else:
        return builder.documents
    if re.search(r"\{\{-? *(\.Values|\.Release|include|if|define)\b", text):
        problem = "this is a Helm template. Render it first, with `helm template`."
    raise InputError(f"{origin}{f', line {place.line + 1}' if place else ''}: {problem}")


def _advice(text: str, error: yaml.MarkedYAMLError) -> str:
    """Explain a YAML syntax error.

    The parser does not say which character it stumbled on, and the usual ones are invisible.
    """
    line = error.problem_mark.line if error.problem_mark else 0
    nearby = "\n".join(text.split("\n", line + 1)[max(0, line - 1) : line + 1])
    return next((advice for mark, advice in _STUMBLES.items() if mark in nearby), "Check the indentation.")


@dataclass(slots=True)
class _Open:
    """A mapping or list that is still being read."""

    value: Any
    anchor: str | None = None
    size_before: int = 0
    key: Any = _NO_KEY


@dataclass
class _Builder:
    """Builds values from the parser's events.

    PyYAML's own builder has no limits, and lets a repeated key win.
    """

    strict: bool
    documents: list[Any] = field(default_factory=list)
    anchors: dict[str | None, tuple[Any, int]] = field(default_factory=dict)
    size: int = 0
    aliased: int = 0

    def __post_init__(self) -> None:
        self.open = [_Open(self.documents)]

    def take(self, event: Any) -> None:
        kind = type(event)
        if kind is yaml.ScalarEvent:
            value = _plain(event.value) if event.implicit[0] else event.value
            if event.anchor:
                self.anchors[event.anchor] = value, 1
            self._add(value)
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            if len(self.open) > MAX_DEPTH:
                raise InputError(_TOO_DEEP)
            self.open.append(_Open({} if kind is yaml.MappingStartEvent else [], event.anchor, self.size))
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            done = self.open.pop()
            value = _merged(done.value) if kind is yaml.MappingEndEvent and "<<" in done.value else done.value
            if done.anchor:
                self.anchors[done.anchor] = value, self.size - done.size_before + 1
            self._add(value)
        elif kind is yaml.AliasEvent:
            self._add(self._resolve(event.anchor))

    def _resolve(self, anchor: str) -> Any:
        if anchor not in self.anchors:
            # The name is not repeated, since it may be a password that begins with a star.
            raise InputError("a value that begins with * names no finished anchor. Quote it, or define that.")
        value, size = self.anchors[anchor]
        self.size += size
        self.aliased += size
        if self.aliased > MAX_ALIASED:
            raise InputError(f"its aliases stand for more than {MAX_ALIASED:,} values. Use fewer.")
        if size > MAX_DEPTH and _is_too_deep(value):
            raise InputError(_TOO_DEEP)
        return value

    def _add(self, value: Any) -> None:
        self.size += 1
        parent = self.open[-1]
        if type(parent.value) is list:
            parent.value.append(value)
        elif parent.key is not _NO_KEY:
            parent.value[parent.key], parent.key = value, _NO_KEY
        elif type(value) in (dict, list):
            raise InputError("a key must be plain text. Quote it.")
        elif self.strict and value in parent.value:
            raise InputError(_repeated(value))
        else:
            parent.key = value


def _plain(text: str) -> Any:
    if number := _NUMBER.fullmatch(text):
        return int(text) if number[1] else float(text)
    return _WORDS.get(text, text)


def _merged(mapping: dict[Any, Any]) -> dict[Any, Any]:
    """Resolve a mapping's merge keys.

    `<<` brings in other mappings' keys. The mapping's own win, then those of earlier ones.
    """
    sources = mapping.pop("<<")
    for source in sources if isinstance(sources, list) else [sources]:
        if not isinstance(source, dict):
            raise InputError("<< merges keys and values. Point it at an anchor that has them.")
        mapping = source | mapping
    return mapping


def _repeated(key: object) -> str:
    return f"the key '{key}' appears twice. Keep one, or put --- between two documents."
