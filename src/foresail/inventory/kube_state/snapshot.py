"""What kube-state-metrics shows of each object at one moment. A metric is asked for when first needed."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

import numpy as np

from foresail.clients.prometheus.client import MAX_SPAN, Client, InstantSample
from foresail.clients.prometheus.labels import as_exported
from foresail.clients.prometheus.promql import Scope, duration, one_of
from foresail.model.scheduling import HOSTNAME, ZONE, Labels, exported_label
from foresail.model.units import HOUR, MINUTE

_SPELLINGS = {
    exported_label(key): key
    for key in (
        *(HOSTNAME, ZONE, "topology.kubernetes.io/region", "kubernetes.io/os", "kubernetes.io/arch"),
        *("node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type"),
        *("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"),
        *("karpenter.sh/nodepool", "karpenter.sh/capacity-type", "alpha.eksctl.io/nodegroup-name"),
        *("eks.amazonaws.com/nodegroup", "eks.amazonaws.com/capacityType", "eks.amazonaws.com/compute-type"),
        *("cloud.google.com/gke-nodepool", "cloud.google.com/gke-spot", "cloud.google.com/gke-preemptible"),
        *("kubernetes.azure.com/agentpool", "kubernetes.azure.com/scalesetpriority", "liqo.io/type"),
        *("ephemeral-storage", "hugepages-1Gi", "hugepages-2Mi", "nvidia.com/gpu", "amd.com/gpu"),
    )
} | {"hugepages_1Gi": "hugepages-1Gi", "hugepages_2Mi": "hugepages-2Mi"}
_PODS_A_QUERY = 100

Name = tuple[str, str]
"""An object's namespace, if it has one, and name."""


@dataclass(frozen=True)
class Snapshot:
    read: Callable[[str], list[InstantSample]]
    _filed: dict[str, dict[Name, list[InstantSample]]] = field(default_factory=dict)

    def samples(self, metric: str) -> list[InstantSample]:
        """The metric's series in a fixed order, with the labels that the exporter gave them."""
        found = sorted(self.read(metric), key=lambda sample: sorted(sample.labels.items()))
        return [InstantSample(as_exported(labels), value) for labels, value in found if not np.isnan(value)]

    def of(self, kind: str, ending: str) -> dict[Name, list[InstantSample]]:
        """The samples of `kube_KIND_ENDING`, by object. The kind is in lower case, as its label is."""
        metric = f"kube_{kind}_{ending}".removesuffix("_")
        if metric not in self._filed:
            filed = defaultdict(list)
            for sample in self.samples(metric):
                if name := sample.labels.get(kind):
                    filed["" if kind == "node" else sample.labels.get("namespace", ""), name].append(sample)
            self._filed[metric] = dict(filed)
        return self._filed[metric]

    def objects(self, kind: str, *endings: str) -> Iterator["ObjectSeries"]:
        """Each object that has any of these metrics."""
        names = {name for ending in endings for name in self.of(kind, ending)}
        return (ObjectSeries(self, kind, *name) for name in sorted(names))


@dataclass(frozen=True)
class ObjectSeries:
    """One object's samples, by the end of their metric's name."""

    snapshot: Snapshot
    kind: str
    namespace: str
    name: str

    def __getitem__(self, ending: str) -> list[InstantSample]:
        return self.snapshot.of(self.kind, ending).get((self.namespace, self.name), [])

    @property
    def metadata(self) -> dict[str, str]:
        return {"name": self.name, "namespace": self.namespace}

    def value(self, ending: str, default: float = 0) -> float:
        return self[ending][0].value if self[ending] else default

    def label(self, ending: str, label: str) -> str:
        """Its value on the series that is 1. A state is shown as one series for each that it can be."""
        return next(
            (sample.labels[label] for sample in self[ending] if sample.value and label in sample.labels), ""
        )

    def labels(self, ending: str = "labels", prefix: str = "label_") -> Labels:
        """Kubernetes labels, the well-known ones spelt as they were before they were exported."""
        return {
            _SPELLINGS.get(key := label.removeprefix(prefix), key): value
            for sample in self[ending]
            for label, value in sample.labels.items()
            if label.startswith(prefix)
        }

    def entries(self, ending: str, *labels: str) -> list[dict[str, str]]:
        """These labels of each series, and only once if two exporters show it."""
        picked = (
            tuple((key, sample.labels[key]) for key in labels if key in sample.labels)
            for sample in self[ending]
        )
        return list(map(dict, dict.fromkeys(picked)))

    def amounts(self, ending: str, **where: str) -> dict[str, str]:
        """The quantities, by resource, of the series that have these labels."""
        return {
            _resource(sample.labels["resource"]): quantity(sample.value)
            for sample in self[ending]
            if "resource" in sample.labels and where.items() <= sample.labels.items()
        }


def quantity(value: float) -> str:
    return np.format_float_positional(value, trim="-")


def last_scrape(client: Client, scope: Scope, metric: str, seen: float, until: float) -> float | None:
    """When the metric was last scraped, given the end of the last six hours in which it was `seen`."""
    query = f"max(timestamp({scope.select(metric)}))"
    if now := client.instant(query, until):
        return now[0].value
    earlier = client.range(query, seen - 6 * HOUR, seen, 4 * MINUTE)
    return float(np.nanmax(earlier[0].values)) if earlier else None


def at_scrape(client: Client, scope: Scope, scraped: float, until: float) -> Snapshot:
    """The cluster at this scrape, which is the last one that has been stored."""

    def read(metric: str) -> list[InstantSample]:
        # A plain instant query also returns some series that ended before the scrape.
        found = list(client.matrix(f"{scope.select(metric)}[10m]", min(until, scraped + MINUTE)))
        newest: dict[str | None, float] = defaultdict(float)
        for labels, times, _ in found:
            newest[labels.get("instance")] = max(newest[labels.get("instance")], times[-1])
        usual = np.median([times[-1] - times[-2] for _, times, _ in found if len(times) > 1] or [MINUTE])
        # A store that lags may hold only part of the last scrape, and the other pods have not gone.
        slack = usual * (1.5 if until - scraped > 1.5 * usual else 0.99)
        return [
            InstantSample(labels, float(values[-1]))
            for labels, times, values in found
            if newest[labels.get("instance")] - times[-1] < slack and scraped - times[-1] <= 3 * usual
        ]

    return Snapshot(read)


def of_past_pods(client: Client, scope: Scope, pods: Collection[str], after: float, until: float) -> Snapshot:
    """The pods of these names, as they last were within this stretch."""
    names = sorted(pods)

    def read(metric: str) -> list[InstantSample]:
        batches = (names[first : first + _PODS_A_QUERY] for first in range(0, len(names), _PODS_A_QUERY))
        latest = {}
        for own in (scope.where(one_of("pod", batch)) for batch in batches):
            for end in reversed(np.arange(until, after, -MAX_SPAN).tolist()):
                last = f"last_over_time({{}}[{duration(round(1000 * min(end - after, MAX_SPAN)))}])"
                for sample in client.instant(own.however_scraped(metric, last), end):
                    latest[frozenset(sample.labels.items())] = sample
        return list(latest.values())

    return Snapshot(read)


def _resource(exported: str) -> str:
    """Return a resource's Kubernetes name.

    Quotas and LimitRanges keep their resources' names. Others have underscores for `.`, `/` and `-`.
    """
    return _SPELLINGS.get(exported, f"extended/{exported}" if "_" in exported else exported)
