"""The cluster that a job is given or finds in its source, and which of its workloads a history is of."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from foresail.model.cluster import Cluster, Workload
from foresail.model.history import History
from foresail.sources.cluster.files import read_cluster


def as_cluster(cluster: Cluster | str | Path | Sequence[str | Path] | None) -> Cluster | None:
    """A cluster, or the one that these files describe."""
    if cluster is None or isinstance(cluster, Cluster):
        return cluster
    paths = [cluster] if isinstance(cluster, (str, Path)) else cluster
    return read_cluster(*paths) if paths else None


def joined(given: Cluster | None, found: Cluster | None) -> Cluster:
    """Manifests seldom hold the nodes and quotas that a live source knows of."""
    if not (given and found and given.platform == found.platform):
        return given or found or Cluster()
    parts = ("nodes", "pods", "hpas", "budgets", "volumes", "quotas", "limit_ranges")
    return replace(given, **{part: getattr(given, part) or getattr(found, part) for part in parts})


def declared(cluster: Cluster, history: History) -> Workload | None:
    """A manifest may leave out the namespace that it is applied to, and a stack file its stack's name."""
    if cluster.platform == "swarm":
        parts = history.workload.split("_")
        names = ("_".join(parts[start:]) for start in range(len(parts)))
        return next(filter(None, map(cluster.workload, names)), None)
    kind = history.labels.get("kind")
    if workload := cluster.workload(history.name, kind):
        return workload
    workload = cluster.workload(f"default/{history.workload}", kind)
    return workload if workload and not workload.namespace_stated else None
