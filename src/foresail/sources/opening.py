"""From what a caller names to the source that reads it."""

from pathlib import Path

from foresail.model.history import History
from foresail.sources.files import HistoryFile
from foresail.sources.sample import Sample
from foresail.sources.source import InMemory, Source

SourceLike = Source | list[History] | str | Path | None


def open_source(source: SourceLike) -> Source:
    """A path is a file of history, and None is the generated sample cluster."""
    if source is None:
        return Sample()
    if isinstance(source, (str, Path)):
        return HistoryFile(Path(source))
    return InMemory(source) if isinstance(source, list) else source
