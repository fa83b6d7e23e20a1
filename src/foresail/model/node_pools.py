"""What is known of node pools beyond their present nodes: Karpenter's NodePools, and the nodes that ran."""

from dataclasses import dataclass
from typing import NamedTuple

from foresail.model.pods import Resources
from foresail.model.scheduling import EVERYTHING, Labels, Selector


@dataclass(frozen=True)
class NodePool:
    """Karpenter's resource of that name."""

    name: str
    requirements: Selector = EVERYTHING
    """In their written order."""
    has_min_values: bool = False
    """Whether a requirement asks for a least number of choices."""
    consolidates: bool = True
    """Whether it removes nodes that are underused, and not only empty ones."""
    static: bool = False
    """Whether it keeps a set number of nodes, whatever their pods need."""
    api_version: str = "karpenter.sh/v1"


class PastNode(NamedTuple):
    """One unbroken run of a node, which may still last."""

    name: str
    labels: Labels
    allocatable: Resources
    since: float
    until: float
    """Both are shares of the time that was measured, from 0 to 1."""
