"""Changing values in YAML or JSON text, and leaving every other character as it is."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import yaml

from foresail.files.documents import parse_yaml
from foresail.files.trees import (
    INSIDE,
    REMOVED,
    Changes,
    TreePath,
    at,
    changed,
    differences,
    holds,
    inside,
    place_in,
    put,
    spell_path,
)
from foresail.model.errors import InputError

BOM, MERGE = "\ufeff", "<<"
_DOCUMENT_START = re.compile(r"^(?=---(?:\s|$))", re.MULTILINE)
_PROPERTIES = re.compile(r"(?:[&!]\S*\s+)*")
_PLAIN = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)$)(?:[A-Za-z/][\w./~-]*|\d+[mkMGT]i?|<<)")
_NUMBER = re.compile(r"\d+(\.\d+)?")
_LINE_END = re.compile(r"\r?\n|\Z")


class SpliceError(Exception):
    """A value cannot be changed by itself."""


@dataclass(frozen=True)
class YamlDocument:
    text: str

    @cached_property
    def tree(self) -> Any:
        """Its value, or None if it is not YAML, as a template is not."""
        return inside(self.text.removeprefix(BOM))

    def changed(self, changes: Changes, newline: str) -> Self:
        """Return the document with these values, having read it again to see that no other has changed."""
        try:
            parse_yaml(self.text.removeprefix(BOM), "its YAML")
        except InputError as error:
            raise SpliceError(str(error).rstrip(".")) from None
        document = self
        # An anchor comes before its aliases, which may then need no change of their own.
        for path in sorted(changes, key=_Splicer(self.text, newline).aliases_on):
            nulled = changes[path] is None and not holds(document.tree, path)
            if nulled or any(differences(put(document.tree, path, changes[path]), document.tree)):
                text = _Splicer(document.text, newline).spliced(document.tree, path, changes[path])
                document = type(self)(text)
                if document.tree is None:
                    raise SpliceError(f"{spell_path(path)} cannot be written in its style")
        for path in differences(changed(self.tree, changes), document.tree):
            if not (path and _is_extension(path[0])):
                raise SpliceError(f"{spell_path(path)} would change with it, through an anchor")
        return document


@dataclass(frozen=True)
class YamlText:
    """A file's documents. Each is parsed alone, so an edit costs the same however many there are."""

    documents: tuple[YamlDocument, ...]
    newline: str

    @classmethod
    def parse(cls, text: str) -> Self:
        pieces = filter(None, _DOCUMENT_START.split(text))
        return cls(
            tuple(map(YamlDocument, pieces)) or (YamlDocument(""),), "\r\n" if "\r\n" in text else "\n"
        )

    @cached_property
    def text(self) -> str:
        return "".join(document.text for document in self.documents)

    @cached_property
    def main(self) -> int:
        """The place of the first document that has a value."""
        return next((place for place, document in enumerate(self.documents) if document.tree), 0)

    @property
    def tree(self) -> Any:
        return self.documents[self.main].tree

    def replacing(self, place: int, document: YamlDocument) -> Self:
        return type(self)((*self.documents[:place], document, *self.documents[place + 1 :]), self.newline)


def block_text(tree: Any) -> str:
    """Write a new mapping or list as YAML."""
    return "\n".join(_lines(tree, 2))


class _Alias(str):
    """Text that is written as it stands."""


@dataclass(eq=False)
class _Node:
    event: Any
    start: int
    end: int
    children: list["_Node"] = field(default_factory=list)
    """A list's items, or a mapping's keys and values in turn."""
    target: "_Node | None" = None
    """What an alias stands for."""
    aliases: int = 0
    in_extension: bool = False

    @property
    def flow(self) -> bool:
        return bool(getattr(self.event, "flow_style", False))

    @property
    def column(self) -> int:
        return int(self.event.start_mark.column)

    def entry(self, key: object) -> "tuple[_Node, _Node] | None":
        if not isinstance(self.event, yaml.MappingStartEvent):
            return None
        pairs = zip(self.children[::2], self.children[1::2], strict=True)
        return next((pair for pair in pairs if getattr(pair[0].event, "value", None) == key), None)

    @property
    def only_use(self) -> "_Node | None":
        """The anchor that exists for this alias alone, as under a stack file's `x-` keys."""
        return self.target if self.target and self.target.aliases == 1 and self.target.in_extension else None


class _Splicer:
    """Makes one change, at the parser's marks."""

    def __init__(self, text: str, newline: str) -> None:
        self.text, self.newline = text, newline
        self.root = _compose(text)
        indented = re.search(r"^( *)[\w.-]+:[ \r]*\n\1( +)\w", text, re.MULTILINE)
        self.indent = len(indented[2]) if indented else 2

    def aliases_on(self, path: TreePath) -> bool:
        node = self.root
        for step in path:
            if not (node and (entry := node.entry(step))):
                break
            node = entry[1]
        return bool(node and (node.target or node.entry(MERGE)))

    def spliced(self, tree: Any, path: TreePath, value: Any) -> str:
        if self.root is None or self.root.start == self.root.end:
            lead = self.newline if self.text.strip(BOM) and not self.text.endswith("\n") else ""
            return self.text + lead + self.newline.join([*_lines(put(None, path, value), self.indent), ""])
        while (
            value is REMOVED
            and len(path) > 1
            and isinstance(path[-2], str)
            and len(at(tree, *path[:-1])) == 1
        ):
            path = path[:-1]
        return self._set(self.root, None, False, tree, path, value)

    def _set(self, node: _Node, key: _Node | None, flow: bool, tree: Any, path: TreePath, value: Any) -> str:
        """Change what lies at `path` below a node. `key` leads to it, and `flow` is its parent's style."""
        if anchor := node.only_use:
            return self._set(anchor, None, False, tree, path, value)
        if not path:
            return self._replace(node, key, flow, value)
        step, rest = path[0], path[1:]
        if node.target:
            whole = put(tree, path, value)
            if isinstance(tree, dict) and step in whole:
                whole = {MERGE: _Alias(self.text[node.start : node.end]), step: whole[step]}
            return self._replace(node, key, flow, whole)
        if step is INSIDE:
            return self._set_inside(node, key, flow, rest, value)
        if not node.children:
            return self._replace(node, key, flow, put(None, path, value))
        if isinstance(tree, list):
            if (place := place_in(tree, step)) is None:
                return self._add(node, put([], path, value))
            return self._set(node.children[place], None, node.flow, tree[place], rest, value)
        if entry := node.entry(step):
            if value is REMOVED and not rest:
                return self._remove(node, *entry)
            return self._set(entry[1], entry[0], node.flow, tree[step], rest, value)
        if holds(tree, (step,)) and (merge := node.entry(MERGE)) and (anchor := merge[1].only_use):
            return self._set(anchor, None, False, tree, path, value)
        return self._add(node, {step: put(tree, path, value).get(step)})

    def _set_inside(self, node: _Node, key: _Node | None, flow: bool, path: TreePath, value: Any) -> str:
        if node.event.style not in ("|", ">") or not node.event.value.strip():
            text = YamlDocument(node.event.value).changed({path: value}, "\n").text
            return self._splice(node.start, node.end, " " * (node.start == node.end) + json.dumps(text))
        # A block's lines are YAML as they stand, only indented.
        start = self.text.index("\n", node.start) + 1
        end = self._line_end(node.end)
        if inside(body := self.text[start:end]) is None:
            raise SpliceError("a block of text holds no single YAML document")
        return self._splice(start, end, _Splicer(body, self.newline).spliced(inside(body), path, value))

    def _replace(self, node: _Node, key: _Node | None, flow: bool, value: Any) -> str:
        start = node.start
        if not node.target and (properties := _PROPERTIES.match(self.text, start, node.end)):
            start = properties.end()
        space = " " * (node.start == node.end)
        if not isinstance(value, dict | list):
            return self._splice(start, node.end, space + self._restyled(node, value))
        if flow or not key or not value or node.children:
            return self._splice(start, node.end, space + self._flow(value))
        comment = self.text[node.end : (end := self._line_end(node.end))]
        lines = self._below(_lines(value, self.indent), key.column + self.indent)
        return self._splice(len(self.text[:start].rstrip(" ")), end, comment + lines)

    def _restyled(self, node: _Node, value: Any) -> str:
        style = getattr(node.event, "style", None)
        if value is None:
            return "null"
        if style in ("'", '"'):
            return f"{style}{value}{style}"
        if _NUMBER.fullmatch(str(value)) and node.start < node.end and not self._is_json:
            return str(value)
        return json.dumps(value) if self._is_json else _scalar(value)

    def _add(self, node: _Node, new: Any) -> str:
        """Add the entries or items of `new` after a collection's last."""
        first, last = node.children[0], node.children[-1]
        if node.flow:
            spread = "\n" in self.text[node.start : first.start]
            gap = self._below([""], first.column) if spread else " "
            return self._splice(last.end, last.end, f",{gap}{self._flow(new)[1:-1]}")
        column = first.column
        if isinstance(new, list):
            dash = [*re.finditer(r"^[ -]*-(?=\s)", self.text[: first.start + 1], re.MULTILINE)][-1]
            column = len(dash[0]) - 1
        end = self._line_end(last.end)
        return self._splice(end, end, self._below(_lines(new, self.indent), column))

    def _remove(self, node: _Node, key: _Node, value: _Node) -> str:
        place = node.children.index(key)
        if node.flow and place:
            return self._splice(node.children[place - 1].end, value.end, "")
        if node.flow or self.text[key.start - key.column : key.start].strip():
            return self._splice(key.start, node.children[2].start if node.children[2:] else value.end, "")
        end = self.text.find("\n", value.end) + 1 or len(self.text)
        return self._splice(key.start - key.column, end, "")

    @property
    def _is_json(self) -> bool:
        keys = self.root.children if self.root and self.root.flow else []
        return bool(keys) and getattr(keys[0].event, "style", None) == '"'

    def _flow(self, value: Any) -> str:
        if self._is_json:
            return json.dumps(value)
        if isinstance(value, dict):
            return "{" + ", ".join(f"{_scalar(key)}: {self._flow(part)}" for key, part in value.items()) + "}"
        return f"[{', '.join(map(self._flow, value))}]" if isinstance(value, list) else _scalar(value)

    def _below(self, lines: Iterator[str] | list[str], column: int) -> str:
        return "".join(f"{self.newline}{' ' * column}{line}" for line in lines)

    def _line_end(self, position: int) -> int:
        return found.start() if (found := _LINE_END.search(self.text, position)) else position

    def _splice(self, start: int, end: int, text: str) -> str:
        return self.text[:start] + text + self.text[end:]


def _compose(text: str) -> _Node | None:
    """Build the nodes of one document. PyYAML's own composer forgets where each alias stands."""
    shift = text.startswith(BOM)
    top = _Node(None, 0, 0)
    parents, anchors = [top], dict[str, _Node]()
    events: Iterator[Any] = yaml.parse(text[shift:], yaml.CSafeLoader)
    for event in events:
        start, end = event.start_mark.index + shift, event.end_mark.index + shift
        if isinstance(event, yaml.CollectionEndEvent):
            done = parents.pop()
            done.end = end if done.flow else done.children[-1].end
        elif isinstance(event, yaml.NodeEvent):
            if getattr(event, "style", None) in ("|", ">"):
                end = start + len(text[start:end].rstrip())
            node = _Node(event, start, end)
            if isinstance(event, yaml.AliasEvent):
                node.target = anchors[str(event.anchor)]
                node.target.aliases += 1
            elif event.anchor:
                anchors[event.anchor] = node
                keys = top.children[0].children[::2] if top.children else []
                node.in_extension = bool(keys) and _is_extension(getattr(keys[-1].event, "value", ""))
            parents[-1].children.append(node)
            if isinstance(event, yaml.CollectionStartEvent):
                parents.append(node)
    return next(iter(top.children), None)


def _is_extension(key: object) -> bool:
    """Say whether a top-level key only holds anchors, by Compose's convention."""
    return str(key).startswith("x-")


def _scalar(value: Any) -> str:
    plain = isinstance(value, _Alias) or (isinstance(value, str) and _PLAIN.fullmatch(value))
    return value if plain else json.dumps(value)


def _lines(tree: Any, indent: int) -> Iterator[str]:
    if isinstance(tree, list):
        for item in tree:
            first, *rest = _lines(item, indent) if item and isinstance(item, dict | list) else [_scalar(item)]
            yield f"- {first}"
            yield from (f"  {line}" for line in rest)
        return
    for key, value in tree.items():
        if value and isinstance(value, dict | list):
            yield f"{_scalar(key)}:"
            yield from (" " * indent + line for line in _lines(value, indent))
        elif isinstance(value, str) and "\n" in value and value == value.strip():
            yield f"{_scalar(key)}: |-"
            yield from (" " * indent + line for line in value.split("\n"))
        else:
            yield f"{_scalar(key)}: {_scalar(value)}"
