"""From what a caller names to the source that reads it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from foresail.metrics.files import HistoryFile
from foresail.metrics.present import workload_labels
from foresail.metrics.sample.source import SampleSource
from foresail.metrics.selection import EVERY_WORKLOAD, Selection
from foresail.metrics.source import InMemory, Source
from foresail.model.cluster import Cluster
from foresail.model.errors import InputError
from foresail.model.history import Histories, History
from foresail.model.node_pools import PastNode

SourceLike = Source | list[History] | str | Path | None


def open_source(source: SourceLike) -> Source:
    """Open a source of history.

    A URL is a Prometheus, a path is a file of history, and None is the generated sample cluster.
    """
    if source is None:
        return SampleSource()
    if isinstance(source, str) and source.startswith(("http://", "https://")):
        from foresail.clients.prometheus.access import Access
        from foresail.metrics.prometheus.source import Prometheus

        return Prometheus(Access(source))
    if isinstance(source, (str, Path)):
        return HistoryFile(Path(source))
    return InMemory(source) if isinstance(source, list) else source


def require_history(source: Source, cluster: Cluster | None) -> None:
    """Refuse a cluster that comes without a history.

    Advice for a real cluster must not rest on the generated sample.
    """
    if cluster is not None and source.generated:
        raise InputError("--cluster holds no history of usage. Also name a file, or add --prometheus URL.")


@dataclass(frozen=True)
class Wrapped(Source):
    """Passes a source on as it is, for a subclass to change one thing."""

    source: Source

    @property
    def title(self) -> str:
        return self.source.title

    @property
    def notes(self) -> Sequence[str]:
        return self.source.notes

    @property
    def cluster(self) -> Cluster | None:
        return self.source.cluster

    @property
    def objects(self) -> Sequence[Any]:
        return self.source.objects

    @property
    def node_prices(self) -> Mapping[str, float]:
        return self.source.node_prices

    @property
    def past_nodes(self) -> Sequence[PastNode]:
        return self.source.past_nodes

    @property
    def generated(self) -> bool:
        return self.source.generated

    def read(self, required: Sequence[str], optional: Sequence[str] = (), *, pods: bool = False) -> Histories:
        return self.source.read(required, optional, pods=pods)


@dataclass(frozen=True)
class Narrowed(Wrapped):
    """Some of the workloads of a source in memory. Files and Prometheus take a `selection` themselves."""

    selection: Selection = EVERY_WORKLOAD

    def read(self, required: Sequence[str], optional: Sequence[str] = (), *, pods: bool = False) -> Histories:
        histories, known = (
            list(self.source.read(required, optional, pods=pods)),
            workload_labels(self.cluster),
        )
        names = [(history.labels.get("namespace", ""), history.workload) for history in histories]
        labels = {
            name: {**history.labels, **known.get(name, {})}
            for name, history in zip(names, histories, strict=True)
        }
        chosen = self.selection.choose(labels, self.title)
        return [history for name, history in zip(names, histories, strict=True) if name in chosen]
