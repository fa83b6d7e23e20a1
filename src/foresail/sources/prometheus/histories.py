"""One workload's histories from its series."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from foresail.model.cluster import Cluster, Workload
from foresail.model.cluster_pods import CPU as CORES
from foresail.model.cluster_pods import MEMORY
from foresail.model.errors import InputError
from foresail.model.history import Floats, History
from foresail.model.units import HOUR
from foresail.sources.capacity import EVIDENCE, in_units_of, with_capacity
from foresail.sources.combine import UNREADY, Overlay, pods_of, workload_of
from foresail.sources.present import hpa_settings
from foresail.sources.prometheus import metrics
from foresail.sources.prometheus.containers import Container, Window
from foresail.sources.prometheus.gathering import LATENCY, LOAD, Filed, Name, Seen
from foresail.sources.prometheus.survey import CPU


@dataclass(frozen=True)
class Measurements:
    name: Name
    seen: Seen
    filed: Filed
    window: Window
    cluster: Cluster | None
    wanted: Collection[str]

    @cached_property
    def containers(self) -> list[History]:
        """Also with the columns that only `combine` needs."""
        begins = [rows[0, 0] for series in self.filed.values() for rows in series.get(CPU, {}).values()]
        born_after = min(begins, default=0) + 2 * self.window.step
        return list(self._containers(born_after))

    def whole(self, latency_slo: float | None) -> History:
        if not self.containers:
            times = self._own_series(LOAD)[:, 0]
            grid = np.arange(times[0], times[-1] + 1, self.window.step)
            own = {name: self._on(grid, metric) for name, metric in (("load", LOAD), ("latency", LATENCY))}
            return self._history(grid, own, {})
        pods = pods_of(self.containers)
        times = np.rint(1000 * pods.start) + self.window.step * np.arange(pods.length)
        whole = workload_of(pods, (*self.wanted, *EVIDENCE), self._ready(pods, times))
        whole = with_capacity(whole.with_columns(latency=self._on(times, LATENCY)), latency_slo)
        if self.seen.has_load:
            return in_units_of(self._on(times, LOAD), whole)
        return replace(whole, labels={**whole.labels, "load_unit": "cores"})

    @cached_property
    def _present(self) -> Workload | None:
        return self.cluster.workload("/".join(self.name), self.seen.kind or None) if self.cluster else None

    def _containers(self, born_after: float) -> Iterator[History]:
        for (pod, name), image in sorted(self.seen.images.items()):
            series = self.filed.get((pod, name), {})
            if series.keys() & {CPU, metrics.OOM_KILLED, metrics.OOM_EVENTS}:
                container = Container(series, self.window)
                times, columns = container.times, container.columns(born_after, {*self.wanted, *EVIDENCE})
                for column, size in self._present_sizes(name).items():
                    columns.setdefault(column, np.full(len(times), size))
                if (start := self._start(pod)) and start[1] > times[0]:
                    columns[UNREADY] = (times < start[1]).astype(np.float64)
                yield self._history(times, columns, {"pod": pod, "container": name, "image": image})

    def _present_sizes(self, name: str) -> dict[str, float]:
        """Today's requests, for a workload whose past ones nothing recorded."""
        container = self._present.template.container(name) if self._present else None
        if not container or self._has_recorded_sizes:
            return {}
        return {
            f"{key}_request": container.requests[key] for key in (CORES, MEMORY) if key in container.requests
        }

    @cached_property
    def _has_recorded_sizes(self) -> bool:
        return any(metric.startswith(metrics.REQUESTS) for series in self.filed.values() for metric in series)

    def _start(self, pod: str) -> tuple[float, float] | None:
        """When a pod was created and when it was ready. After an hour, that is a recovery and no start."""
        series = self.filed.get((pod, ""), {})
        if metrics.CREATED not in series or metrics.READY_AT not in series:
            return None
        created, ready = (
            1000 * min(rows[:, 1].min() for rows in series[m].values())
            for m in (metrics.CREATED, metrics.READY_AT)
        )
        return (created, ready) if 0 <= ready - created <= HOUR * 1000 else None

    @cached_property
    def _found(self) -> dict[str, Any]:
        scale: dict[str, Any] = {}
        starts = [start for pod, container in self.filed if not container and (start := self._start(pod))]
        if starts:
            scale["startup"] = round(
                float(np.quantile([ready - created for created, ready in starts], 0.9)) / 1000
            )
        if self.cluster and self._present and (hpa := self.cluster.hpa_of(self._present)):
            scale |= hpa_settings(hpa, self._present, load_is_cpu=not self.seen.has_load)
        return {"scale": scale} if scale else {}

    def _history(self, times: Floats, columns: dict[str, Floats], labels: dict[str, str]) -> History:
        labels = {
            "namespace": self.name[0],
            "kind": self._present.kind if self._present else self.seen.kind,
            **labels,
        }
        known = {key: value for key, value in labels.items() if value}
        return History(
            self.name[1], float(times[0]) / 1000, self.window.step / 1000, columns, known, self._found
        )

    def _ready(self, pods: Overlay, times: Floats) -> Floats:
        """The pods that each step must have measured: the fewest that were ready around it."""
        ready = np.zeros(pods.length)
        for metric in metrics.READY:
            for rows in self.filed.get(("", ""), {}).get(metric, {}).values():
                at = np.minimum(np.searchsorted(rows[:, 0], times), len(rows) - 1)
                ahead = rows[at, 0] - times
                ready = np.maximum(ready, np.where((ahead >= 0) & (ahead < self.window.slow), rows[at, 1], 0))
        ready[0] = np.inf  # some pods have not been scraped yet
        return ready

    def _own_series(self, metric: str) -> Floats:
        series = self.filed.get(("", ""), {}).get(metric, {}).values()
        rows = np.concatenate([np.empty((0, 2)), *series])
        if len(np.unique(rows[:, 0])) < len(rows):
            raise InputError(
                f"{metric} gives several series for '{self.name[1]}'. Aggregate it by (namespace, workload)."
            )
        if (rows[:, 1] < 0).any():
            raise InputError(f"{metric} is negative for '{self.name[1]}'. Correct the query.")
        return rows[np.argsort(rows[:, 0])]

    def _on(self, times: Floats, metric: str) -> Floats:
        """The result of the user's query at these times."""
        rows, values = self._own_series(metric), np.full(len(times), np.nan)
        _, where, which = np.intersect1d(times, rows[:, 0], True, return_indices=True)
        values[where] = rows[which, 1]
        return values
