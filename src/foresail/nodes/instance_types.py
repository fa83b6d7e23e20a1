"""A cloud's instance types: their size, what a kubelet leaves of it, and what their names say of them."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from foresail.model.pods import CPU, MEMORY, PODS, Resources
from foresail.model.units import GIB, MIB

Cloud = Literal["aws", "gcp", "azure"]
WHOLE_CORES = "whole cores"
"""A vCPU is a core and not one of its two threads, and so does more work."""
_VM_OVERHEAD = 0.075
"""The share of the advertised memory that the kernel may never see, as Karpenter assumes."""
_GRAVITON_RESERVE = 64 * MIB
_EVICTION = 100 * MIB

_AWS = re.compile(
    r"(?P<category>[a-z]+)(?P<generation>\d+)(?P<vendor>[aig]?)(?P<more>[a-z]*)(?P<flex>-flex)?\..*"
)
_GCP = re.compile(r"(?P<category>[a-z])(?P<generation>\d)(?P<vendor>[ad]?)n?-.*")
_AZURE = re.compile(
    r"Standard_(?P<category>[A-Z]+)\d+(?P<fewer>-\d+)?(?P<more>[a-z]*)(?P<special>.*?)(?:_v(?P<generation>\d))?"
)


class Traits(NamedTuple):
    family: str
    """The types that differ only in size."""
    category: str
    generation: int
    speed: float
    """Its processor's rank among the cloud's. A request that suffices on one suffices on a higher one."""
    kind: str = ""
    """Empty for the general-purpose, compute and memory families. Pods can move only within a kind."""
    features: frozenset[str] = frozenset()
    """What pods may have come to rely on, such as local disks or a faster network."""
    burstable: bool = False
    """Whether its vCPUs are shared, or cannot be used in full all the time."""
    vendor: str = ""


@dataclass(frozen=True)
class InstanceType:
    name: str
    cloud: Cloud
    cpu: int
    memory: float
    gpus: float
    gpu_model: str
    arch: str
    max_pods: int
    """The cloud's default limit."""

    @cached_property
    def traits(self) -> Traits:
        parse = {"aws": _aws_traits, "gcp": _gcp_traits, "azure": _azure_traits}[self.cloud]
        found = parse(self.name) or Traits(self.name, "", 0, 0, self.name)
        return found._replace(kind=found.kind + self.gpu_model + " metal" * ("metal" in self.name))

    def can_replace(self, other: "InstanceType", features: frozenset[str]) -> bool:
        """Say whether it is of the other's kind, no slower, not burstable, and has these features."""
        own, theirs = self.traits, other.traits
        return (
            own.kind == theirs.kind
            and own.speed >= theirs.speed
            and own.features >= features
            and not own.burstable
        )

    def allocatable(self, pods: float) -> Resources:
        """Return what EKS, GKE or AKS leaves for pods, on a node that runs at most this many."""
        if self.cloud == "azure":
            cpu = _tiers(self.cpu, (1, 0.06), (1, 0.04), (2, 0.02), rest=0.01)
            memory = min((20 * pods + 50) * MIB, self.memory / 4)
        else:
            cpu = _tiers(self.cpu, (1, 0.06), (1, 0.01), (2, 0.005), rest=0.0025)
            memory = (11 * pods + 255) * MIB
        if self.cloud == "gcp":
            memory = _tiers(self.memory / GIB, (4, 0.25), (4, 0.2), (8, 0.1), (112, 0.06), rest=0.02) * GIB
        capacity = self.memory - _GRAVITON_RESERVE * (self.cloud == "aws" and self.arch == "arm64")
        left = (capacity * (1 - _VM_OVERHEAD) - memory - _EVICTION) // MIB * MIB
        return {CPU: round(self.cpu - cpu, 3), MEMORY: max(left, 0), PODS: pods}


def _tiers(amount: float, *tiers: tuple[float, float], rest: float) -> float:
    """Add up a share of each successive part of the amount."""
    taken = 0.0
    for width, share in tiers:
        taken, amount = taken + min(amount, width) * share, max(amount - width, 0)
    return taken + amount * rest


def _aws_traits(name: str) -> Traits | None:
    if not (part := _AWS.fullmatch(name)):
        return None
    category, generation, amd = part["category"], int(part["generation"]), part["vendor"] == "a"
    speed = generation + 2.0 * (category == "t")
    # The fifth generation's AMD processors are slower than its Intel ones, but for the compute family's.
    speed -= 0.5 * (amd and speed == 5 and category != "c")
    return Traits(
        name.partition(".")[0],
        category,
        generation,
        speed,
        kind="" if category in ("c", "m", "r", "t") else category,
        features=frozenset([*part["more"], *[WHOLE_CORES] * (amd and generation >= 7)]),
        burstable=category == "t" or bool(part["flex"]),
        vendor={"a": "amd", "g": "aws"}.get(part["vendor"], "intel"),
    )


def _gcp_traits(name: str) -> Traits | None:
    if not (part := _GCP.fullmatch(name)):
        return None
    category, generation, words = part["category"], int(part["generation"]), name.split("-")
    # The fourth generation takes only Hyperdisk, so the older ones' volumes cannot follow a pod there.
    ordinary = "hyperdisk" if generation >= 4 else ""
    return Traits(
        "-".join(word for word in words if not word[0].isdigit()),
        words[0],
        generation,
        1 if category == "e" else generation + 0.5 * (category == "c"),
        kind=ordinary if category in "cent" else words[0],
        features=frozenset(["lssd"] * ("lssd" in name) + [WHOLE_CORES] * (words[0] == "t2d")),
        burstable=name in ("e2-micro", "e2-small", "e2-medium"),
    )


def _azure_traits(name: str) -> Traits | None:
    if not (part := _AZURE.fullmatch(name)):
        return None
    category, generation = part["category"], int(part["generation"] or 1)
    features = set(part["more"]) - set("aplmt")  # these name the processor and the memory
    if category == "DS":
        category, features = "D", features | {"s"}
    # Before the fourth version every size had a local disk, and no name said so.
    features |= {"d"} if generation < 4 else {WHOLE_CORES} if category == "F" else set()
    ordinary = category in ("B", "D", "E", "F") and not (part["fewer"] or part["special"])
    return Traits(
        re.sub(r"\d+(-\d+)?", "", name, count=1),
        category[0],
        generation,
        3 if (category, generation) in (("F", 2), ("B", 1), ("B", 2)) else generation,
        kind="" if ordinary else category + part["special"],
        features=frozenset(features),
        burstable=category == "B",
    )
