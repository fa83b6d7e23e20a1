"""What a job's earlier runs have shown. It is judged as `rightsize` judges it, from all of them at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from foresail.core.resizing.target import ResizeTarget
from foresail.model.history import History
from foresail.model.pods import Resources, total
from foresail.size.needs import Goal, examine
from foresail.size.present import match_containers
from foresail.size.recommendation import Findings
from foresail.size.usage import by_container


@dataclass(frozen=True)
class EarlierRuns:
    findings: Mapping[str, Findings] = field(default_factory=dict)
    """By container."""
    pods: float = 0.0
    """How many ran on average, counting the time between runs."""

    @classmethod
    def of(cls, resize_target: ResizeTarget, goal: Goal, histories: Sequence[History]) -> Self:
        usages = match_containers(resize_target.workload, by_container(histories))[1]  # a job is all start
        findings = {
            container.name: examine(usages[container.name], container, goal, batch=True)
            for container in resize_target.workload.template.lasting()
            if container.name in usages
        }
        return cls(findings, max((usage.mean_pods(True) or 0.0 for usage in usages.values()), default=0.0))

    @property
    def requests(self) -> Resources:
        """What the latest run requested, where that was recorded."""
        return total(found.ran_at for found in self.findings.values())
