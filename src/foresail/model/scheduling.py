"""Where a pod may run, in Kubernetes' terms. Swarm's constraints are translated into the same ones."""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from typing import Literal, Self

from foresail.model.errors import InputError

Labels = Mapping[str, str]
Operator = Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "InNetwork", "NotInNetwork"]

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
NODE_NAME = "metadata.name"
"""The key under which selectors see a node's own name."""


@functools.lru_cache(4096)
def exported_label(key: str) -> str:
    """Spell a label's key as Prometheus exporters do."""
    return re.sub(r"[^a-zA-Z0-9]", "_", re.sub(r"([a-z0-9])([A-Z])", r"\1_\2", key)).lower()


def label(labels: Labels, *keys: str) -> str:
    """Return the value of the first of these labels, also where kube-state-metrics has respelt its key."""
    return next(filter(None, (labels.get(key) or labels.get(exported_label(key)) for key in keys)), "")


@dataclass(frozen=True)
class Requirement:
    key: str
    operator: Operator
    values: tuple[str, ...] = ()

    def matches(self, labels: Labels) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In" | "NotIn":
                return (value in self.values) == (self.operator == "In")
            case "Exists" | "DoesNotExist":
                return (value is not None) == (self.operator == "Exists")
            case "Gt" | "Lt":
                if value is None or not value.removeprefix("-").isdecimal():
                    return False
                bound = int(self.values[0])
                return int(value) > bound if self.operator == "Gt" else int(value) < bound
            case "InNetwork" | "NotInNetwork":
                inside = value is not None and ip_address(value) in ip_network(self.values[0], strict=False)
                return inside == (self.operator == "InNetwork")

    def __str__(self) -> str:
        if self.operator in ("In", "NotIn"):
            return f"{self.key}{'=' if self.operator == 'In' else '!='}{'|'.join(self.values)}"
        return " ".join((self.key, self.operator, *self.values))


@dataclass(frozen=True)
class Selector:
    """A label selector. Matches when every requirement does, so an empty one matches everything."""

    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def of(cls, labels: Labels) -> Self:
        return cls(tuple(Requirement(key, "In", (value,)) for key, value in sorted(labels.items())))

    def matches(self, labels: Labels) -> bool:
        return all(requirement.matches(labels) for requirement in self.requirements)

    def __and__(self, other: "Selector") -> "Selector":
        return Selector(self.requirements + other.requirements)

    def __str__(self) -> str:
        return ", ".join(map(str, self.requirements))


EVERYTHING = Selector()
NOTHING = Selector((Requirement(NODE_NAME, "In"),))


@dataclass(frozen=True)
class Taint:
    key: str
    value: str = ""
    effect: str = "NoSchedule"

    def __str__(self) -> str:
        return f"{self.key}{'=' if self.value else ''}{self.value}:{self.effect}"


@dataclass(frozen=True)
class Toleration:
    """A pod's toleration of a taint.

    An empty key or effect stands for all of them, and a value of None for any value.
    """

    key: str = ""
    value: str | None = None
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        return (
            self.key in ("", taint.key)
            and self.value in (None, taint.value)
            and self.effect in ("", taint.effect)
        )


@dataclass(frozen=True)
class PodTerm:
    """The pods that match, within the nodes that share a value of the topology key."""

    selector: Selector
    topology_key: str
    namespaces: tuple[str, ...]
    namespace_selector: Selector = NOTHING

    def selects(self, namespace: str, labels: Labels, namespaces: Mapping[str, Labels]) -> bool:
        if not self.selector.matches(labels):
            return False
        return namespace in self.namespaces or self.namespace_selector.matches(
            {"kubernetes.io/metadata.name": namespace, **namespaces.get(namespace, {})}
        )


@dataclass(frozen=True)
class Spread:
    """A topology spread constraint that must hold (DoNotSchedule)."""

    term: PodTerm
    max_skew: int = 1
    min_domains: int = 1
    honor_affinity: bool = True
    honor_taints: bool = False


@dataclass(frozen=True)
class HostPort:
    """A port that a pod binds on its node. An empty address is every address."""

    port: int
    protocol: str = "TCP"
    address: str = ""

    def clashes(self, other: "HostPort") -> bool:
        same_address = not self.address or not other.address or self.address == other.address
        return same_address and (self.port, self.protocol) == (other.port, other.protocol)


@dataclass(frozen=True)
class Disk:
    """A disk named in the pod itself. Two pods on a node may share it only if both merely read."""

    name: str
    shareable: bool = False


@dataclass(frozen=True)
class SchedulingRules:
    """The conditions that the scheduler enforces. Preferences are left out, since they forbid nothing."""

    nodes: tuple[Selector, ...] = (EVERYTHING,)
    """A node must match one of these. They join nodeSelector and required node affinity."""
    tolerations: tuple[Toleration, ...] = ()
    affinity: tuple[PodTerm, ...] = ()
    anti_affinity: tuple[PodTerm, ...] = ()
    spread: tuple[Spread, ...] = ()
    host_ports: tuple[HostPort, ...] = ()
    disks: tuple[Disk, ...] = ()
    claims: tuple[str, ...] = ()
    """PersistentVolumeClaims in the pod's namespace."""
    max_per_node: int | None = None
    """Swarm's cap on the tasks of one service."""

    @property
    def terms(self) -> tuple[PodTerm, ...]:
        """All that it says about other pods."""
        return (*self.affinity, *self.anti_affinity, *(spread.term for spread in self.spread))

    def selects(self, node_labels: Labels) -> bool:
        return any(selector.matches(node_labels) for selector in self.nodes)

    def untolerated(self, taints: tuple[Taint, ...]) -> Taint | None:
        for taint in taints:
            if taint.effect != "PreferNoSchedule" and not any(t.tolerates(taint) for t in self.tolerations):
                return taint
        return None


_TERM = re.compile(
    r"\s*(?:(?P<key>[\w./-]+)(?:\s*(?P<sign>==?|!=)\s*(?P<value>[\w./:@-]*)"
    r"|\s+(?P<word>in|notin)\s*\((?P<values>[\w./:@,\s-]*)\))?|!\s*(?P<absent>[\w./-]+))\s*(?:,|$)"
)


def parse_selector(text: str) -> Selector:
    """A label selector as kubectl takes it: `app=web,tier!=db,env in (a,b),!canary`."""
    requirements, at = [], 0
    while at < len(text.rstrip()):
        if not (term := _TERM.match(text, at)):
            raise InputError(f"'{text}' is not a label selector. Write it like app=web,tier!=db.")
        requirements.append(_requirement(term))
        at = term.end()
    return Selector(tuple(requirements))


def _requirement(term: re.Match[str]) -> Requirement:
    if term["absent"]:
        return Requirement(term["absent"], "DoesNotExist")
    if not (term["sign"] or term["word"]):
        return Requirement(term["key"], "Exists")
    values = (term["value"],) if term["sign"] else tuple(map(str.strip, term["values"].split(",")))
    return Requirement(
        term["key"], "NotIn" if term["sign"] == "!=" or term["word"] == "notin" else "In", values
    )
