"""A document as GitHub's Markdown, within a size."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from foresail.report.document import Block, Document, Figures, Note, Table

MAX_CELL = 1500
MIN_LINES = 5
"""Every table gets room for this many rows before any gets more."""
_MARKUP = re.compile(
    r"""[^\w%,;:()'"=+./$→-]"""
    r"|(?<![^\W_])_|_(?![^\W_])"  # emphasis, unless within a word
    r"|(?<!\d):.|:\D|www\.|gh-\d"  # emoji, links and issues
    r"|\$(?!\d)|.\$",  # mathematics
    re.IGNORECASE,
)
_LEADING_MARKUP = re.compile(r"^([-+=]+|\d+[.)]|/.*)$")
"""At the start of a line, these begin a list, a rule or a bot's command."""


@dataclass
class _Part:
    """Lines of which any number of the first may be shown."""

    head: str
    lines: Sequence[str]
    shown: int = 0

    def text(self, elsewhere: str) -> str:
        more = len(self.lines) - self.shown
        tail = f"\nAnd {more:,} more, which {elsewhere}.\n" * bool(more)
        return f"\n{self.head}{''.join(self.lines[: self.shown])}{tail}"


def render_markdown(document: Document, max_bytes: int, elsewhere: str) -> str:
    """Write a document in at most this many bytes of UTF-8, and so of characters.

    Rows and notes that do not fit are counted, with where to find them. Earlier blocks get the room first.
    """
    top = f"## {as_text(document.title)}\n\n{as_text(document.subtitle)}\n"
    parts = _parts(document.blocks)
    room = max_bytes - len("".join([top, *(part.text(elsewhere) for part in parts)]).encode())
    for most in (MIN_LINES, None):
        for part in parts:
            for line in part.lines[part.shown : most]:
                if (size := len(line.encode())) > room:
                    break
                room, part.shown = room - size, part.shown + 1
    return "".join([top, *(part.text(elsewhere) for part in parts)])


def as_text(text: str, *, in_table: bool = False) -> str:
    """Return Markdown that shows this text as it is, on one line.

    A word that could be markup becomes code. Backslashes would not do: GitHub finds mentions, issue numbers
    and links in the text that is left once they are gone.
    """
    text = text if len(text) <= MAX_CELL else f"{text[:MAX_CELL]}..."
    words = ("".join(map(_visible, word)) for word in text.split())
    written = " ".join(_word(word, leads=not (place or in_table)) for place, word in enumerate(words))
    return written.replace("|", r"\|") if in_table else written


def _word(word: str, *, leads: bool) -> str:
    if leads and _LEADING_MARKUP.match(word):
        return _as_code(word)
    stem = word.rstrip(".,;")
    return _as_code(stem) + word[len(stem) :] if _MARKUP.search(stem) else word


def _visible(character: str) -> str:
    """Replace a character that draws nothing, such as one that reverses the text after it."""
    return "\N{REPLACEMENT CHARACTER}" if unicodedata.category(character).startswith("C") else character


def _as_code(word: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", word)), default=0))
    margin = " " * (len(fence) > 1)
    return f"{fence}{margin}{word}{margin}{fence}"


def _parts(blocks: Sequence[Block]) -> list[_Part]:
    parts = []
    for block in blocks:
        if isinstance(block, Figures):
            rows = [_row([figure.label, figure.value, figure.remark]) for figure in block.figures]
            parts.append(_Part("| | | |\n|---|--:|---|\n", rows))
        elif isinstance(block, Table):
            rule = "".join("|--:" if numeric else "|---" for numeric in block.numeric)
            head = f"### {as_text(block.title)}\n\n{_row(block.columns)}{rule}|\n"
            parts.append(_Part(head, [_row([cell.text for cell in row]) for row in block.cells]))
    if notes := [f"- {as_text(block.text)}\n" for block in blocks if isinstance(block, Note)]:
        parts.append(_Part("### Notes\n\n", notes))
    return parts


def _row(cells: Sequence[str]) -> str:
    written = ("<br>".join(as_text(line, in_table=True) for line in cell.split("\n")) for cell in cells)
    return f"| {' | '.join(written)} |\n"
