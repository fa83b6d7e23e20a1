"""A document on the terminal."""

import re

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from foresail.report.document import Document, Figures, Note, Table, Tone

STYLES: dict[Tone, str] = {"plain": "", "good": "green", "warn": "yellow", "bad": "red"}
PIPE_WIDTH = 160


def print_document(document: Document) -> None:
    console = Console()
    if not console.is_terminal:
        console.width = max(console.width, PIPE_WIDTH)
    console.print(Text.assemble((printable(document.title), "bold"), "  ", printable(document.subtitle)))
    previous = None
    for block in document.blocks:
        if isinstance(block, Note):
            console.line(not isinstance(previous, Note))
            console.print(_text(block.text, block.tone), soft_wrap=True)
        elif isinstance(block, Figures):
            console.line()
            console.print(_figures(block))
        elif isinstance(block, Table):
            console.line()
            console.print(_table(block))
        previous = block


def printable(text: str) -> str:
    """Without control characters, so that a name cannot drive the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", "\N{REPLACEMENT CHARACTER}", text)


def _text(text: str, tone: Tone = "plain") -> Text:
    return Text(printable(text), STYLES[tone])


def _figures(block: Figures) -> rich.table.Table:
    grid = rich.table.Table.grid(padding=(0, 2))
    for figure in block.figures:
        value = _text(figure.value, figure.tone)
        value.stylize("bold")
        grid.add_row(_text(figure.label), value, _text(figure.remark))
    return grid


def _table(block: Table) -> rich.table.Table:
    hidden = len(block.rows) - block.terminal_rows
    table = rich.table.Table(
        title=Text(printable(block.title), "bold"),
        title_justify="left",
        caption=f"{hidden:,} more in --json and --report" if hidden > 0 else None,
        caption_justify="left",
        box=rich.box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
    )
    for name, numeric in zip(block.columns, block.numeric, strict=True):
        table.add_column(_text(name), justify="right" if numeric else "left", overflow="fold")
    for row in block.cells[: block.terminal_rows]:
        table.add_row(*(_text(cell.text, cell.tone) for cell in row))
    return table
