"""One workload's part of right-sizing: all that needs its history."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from foresail.decide import sizing_context
from foresail.model.cluster import Workload
from foresail.model.history import History
from foresail.settings import Settings
from foresail.simulate.sizing import Fits, backtest, compare
from foresail.size.constraints import Constraints
from foresail.size.needs import Goal
from foresail.size.recommend import Study, study
from foresail.size.risk import risk_of
from foresail.size.sizer import RESOURCES, Resizes, Sizer


@dataclass(frozen=True)
class Task:
    histories: Sequence[History]
    workload: Workload | None
    constraints: Constraints


@dataclass(frozen=True)
class Wanted:
    """What to work out besides the recommendation."""

    compare: bool = False
    timelines: bool = False
    resizes: bool = False
    in_place: bool = True
    """False on a platform where every resize restarts the container."""


@dataclass(frozen=True)
class Timeline:
    """One container over time."""

    workload: str
    container: str
    history: History
    """Of the hungriest pod."""
    resizes: Resizes | None
    """What the policy would have set after each row, if it were let resize."""


@dataclass(frozen=True)
class Proof:
    """What one container's history shows."""

    present_risk: Mapping[str, float]
    """By resource: the risk that the present request ran."""
    backtest: Fits
    policies: Mapping[str, Fits] = field(default_factory=dict)


@dataclass(frozen=True)
class Studied:
    keys: Mapping[str, str]
    """The columns that name it in a table."""
    study: Study
    proofs: Mapping[str, Proof]
    """By container."""
    containers_named: bool
    histories: int
    timelines: Sequence[Timeline] = ()

    @property
    def name(self) -> str:
        return "/".join(filter(None, (self.keys.get("namespace"), self.keys["workload"])))


def study_workload(settings: Settings, wanted: Wanted, task: Task) -> Studied:
    if task.histories:
        name, keys, found = task.histories[0].name, task.histories[0].keys, task.histories[0].found
    else:
        assert task.workload
        name, keys, found = task.workload.id, {"workload": task.workload.name}, {}
        keys |= {"namespace": task.workload.namespace} if task.workload.namespace else {}
    own = settings.of(name, found)
    goal = Goal(own.size, own.risk, stated="risk" in own.model_fields_set)
    result, usages = study(task.histories, goal, task.workload, task.constraints)
    proofs, timelines = {}, []
    for container in result.workload.template.containers:
        if usage := usages.get(container.name):
            context = sizing_context(goal, usage.history.step, container, in_place=wanted.in_place)
            proofs[container.name] = Proof(
                {
                    key: risk_of(usage, key, container.requests[key])
                    for key in RESOURCES
                    if container.requests.get(key)
                },
                backtest(usage, container, goal, batch=result.workload.batch),
                compare(usage.history, container, context) if wanted.compare else {},
            )
            if wanted.timelines:
                resizes = Sizer(context, container).replay(usage.history) if wanted.resizes else None
                timelines.append(Timeline(name, container.name, usage.history, resizes))
    named = len(result.findings) > 1 or any("container" in history.labels for history in task.histories)
    return Studied(keys, result, proofs, named, len(task.histories), timelines)
