"""What usage has shown of one workload so far. It is rebuilt from history, so it need not be stored."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from foresail.core.resizing.runs import EarlierRuns
from foresail.core.resizing.state import with_sizes
from foresail.core.resizing.target import ResizeTarget
from foresail.core.sizing import sizing_context
from foresail.model.history import Bools, Floats, History, State
from foresail.model.pods import CPU, MEMORY, Container
from foresail.model.resources import RESOURCES
from foresail.model.units import HOUR
from foresail.size.evidence.growth import find_leak
from foresail.size.evidence.pressure import AT_LIMIT, THROTTLED, limits_of
from foresail.size.evidence.starts import start_work
from foresail.size.needs import Goal, Signs, allow_for, allow_for_leak
from foresail.size.policy import SizeContext, column
from foresail.size.present import match_containers
from foresail.size.recommendation import Need
from foresail.size.sizer import Sizer
from foresail.size.usage import Usage, by_container

PEAK_HOURS = 15 * 24
ANY = ""
"""Stands for the replica where a history names none."""


@dataclass(frozen=True)
class ContainerEstimator:
    """One container's place in its sizing policy."""

    context: SizeContext
    state: State
    peaks: Mapping[str, Floats] = field(default_factory=dict)
    """By resource, the peak of each of the last `PEAK_HOURS` hours."""
    hour: int = 0
    """The last of those, counted from 1970."""
    seen: Mapping[str, float] = field(default_factory=dict)
    """When each resource was last measured."""
    start_work: float | None = None

    def advance(self, container: Container, usage: Usage) -> "ContainerEstimator":
        history = usage.history
        block = history.rows(int(np.searchsorted(history.times, self.state["next"][0] - history.step / 2)))
        if not len(block):
            return self
        hours = (block.times // HOUR).astype(int)
        hour, peaks, seen = int(hours[-1]), {}, dict(self.seen)
        for resource in RESOURCES:
            earlier = self.peaks.get(resource, np.empty(0))[hour - self.hour :]
            peaks[resource] = np.concatenate([earlier, np.full(PEAK_HOURS - len(earlier), np.nan)])
            recent = hours > hour - PEAK_HOURS
            np.fmax.at(
                peaks[resource], hours[recent] - hour - 1, _most_used(block, container, resource)[recent]
            )
            seen[resource] = _last(block, block[resource] >= 0, seen.get(resource, -math.inf))
        # A block may end in the middle of a start, so a later and lighter one does not replace it.
        works = (start_work(usage, self.context.settings.warm_up), self.start_work)
        work = max((work for work in works if work is not None), default=None)
        return ContainerEstimator(
            self.context, self._sizer(container).advance(self.state, block)[0], peaks, hour, seen, work
        )

    def need(self, container: Container, resource: str, since: float) -> Need:
        """Return a container's need of one resource.

        Nothing follows from a policy that has had no sample `since`.
        """
        sizer = self._sizer(container)
        if (amount := sizer.need(self.state, resource)) is None:
            return Need(None, ("insufficient data: too little history",))
        if self.seen[resource] < since and amount <= container.requests.get(resource, 0):
            return Need(None, ("insufficient data: no recent usage",))
        peaks = self.peaks[resource]
        peak = float(np.fmax.reduce(peaks, initial=0.0))
        need = Need(amount, (sizer.reason(self.state, resource),), peak)
        # A size that is changed in place follows a leak. Any other must have room for it.
        if resource == MEMORY and not self.context.settings.in_place and (leak := find_leak(peaks, HOUR)):
            need = allow_for_leak(need, leak, resource, container, self.context.settings)
        return allow_for(need, resource, container, Signs(start_work=self.start_work))

    def _sizer(self, container: Container) -> Sizer:
        return Sizer(self.context, container, guarded=True)


@dataclass(frozen=True)
class UsageModel:
    until: float = -math.inf
    estimators: Mapping[str, ContainerEstimator] = field(default_factory=dict)
    measured: Mapping[str, float] = field(default_factory=dict)
    """When each replica last was."""
    strained: Mapping[tuple[str, str, str], float] = field(default_factory=dict)
    """By replica, container and resource: when it was last throttled or killed."""
    runs: EarlierRuns = field(default_factory=EarlierRuns)
    """A job has these instead of estimators."""

    def suits(self, resize_target: ResizeTarget, goal: Goal, step: float) -> bool:
        """Whether it was gathered under these settings."""
        contexts = _contexts(resize_target, goal, step)
        return all(contexts.get(name) == estimator.context for name, estimator in self.estimators.items())

    @property
    def latest(self) -> float:
        """The time of the newest sample."""
        return max(
            (time for estimator in self.estimators.values() for time in estimator.seen.values()),
            default=-math.inf,
        )

    def was_seen(self, container: str, resource: str, since: float) -> bool:
        return (
            container in self.estimators and self.estimators[container].seen.get(resource, -math.inf) >= since
        )

    def was_measured(self, pod: str, since: float) -> bool:
        return any(self.measured.get(name, -math.inf) >= since for name in (pod, ANY))

    def was_strained(self, pod: str, container: str, resource: str, since: float) -> bool:
        return any(self.strained.get((name, container, resource), -math.inf) > since for name in (pod, ANY))

    def after(
        self, resize_target: ResizeTarget, goal: Goal, histories: Sequence[History], end: float, step: float
    ) -> "UsageModel":
        """Return the model after it has seen these histories. The histories may overlap those before them."""
        if resize_target.workload.batch:
            return UsageModel(end, runs=EarlierRuns.of(resize_target, goal, histories))
        if self.estimators:
            histories = [_with_limits_in_force(resize_target, part) for part in histories]
        pod = with_sizes(resize_target.workload.template, resize_target.state.sizes)
        usages = match_containers(resize_target.workload, by_container(histories, goal.settings.warm_up))[1]
        estimators, measured, strained = (
            dict(self.estimators),
            dict[str, float](),
            dict[tuple[str, str, str], float](),
        )
        for name, context in _contexts(resize_target, goal, step).items():
            if (usage := usages.get(name)) and (container := pod.container(name)):
                estimator = estimators.get(name) or ContainerEstimator(
                    context, Sizer(context, container).start()
                )
                estimators[name] = estimator.advance(container, usage)
                for replica, history in _settled(resize_target, usage, goal.settings.warm_up):
                    measured[replica] = _last(history, history[CPU] >= 0, measured.get(replica, -math.inf))
                    strained[replica, name, CPU] = _last(history, _is_throttled(history, container))
                    strained[replica, name, MEMORY] = _last(history, column(history, "oom_kills") > 0)
        return UsageModel(end, estimators, measured, strained)


def _contexts(resize_target: ResizeTarget, goal: Goal, step: float) -> dict[str, SizeContext]:
    in_place = resize_target.spec.sizing.mode == "Auto" and not resize_target.rolls
    return {
        container.name: sizing_context(goal, step, container, in_place=in_place)
        for container in resize_target.workload.template.lasting()
    }


def _with_limits_in_force(resize_target: ResizeTarget, history: History) -> History:
    """Put the limits that are in force into the history.

    Recorded sizes are read by the hour, and so trail a resize.
    """
    for pod in resize_target.living:
        if pod.name == history.labels.get("pod") and (
            container := pod.spec.container(history.labels.get("container", ""))
        ):
            limits = {
                f"{key}_limit": np.full(len(history), container.limits.get(key, 0.0)) for key in RESOURCES
            }
            # A recorded kill is known to the platform too, which also knows at what size it happened.
            return replace(
                history, columns={**history.columns, **limits, "oom_kills": np.zeros(len(history))}
            )
    return history


def _settled(resize_target: ResizeTarget, usage: Usage, warm_up: float) -> Iterable[tuple[str, History]]:
    """Each present replica's history, without its start, when any container is throttled."""
    started = {pod.name: pod.started or 0.0 for pod in resize_target.pods} | {ANY: 0.0}
    for history in usage.pods:
        if (name := history.labels.get("pod", ANY)) in started:
            yield name, history.rows(int(np.searchsorted(history.times, started[name] + warm_up)))


def _is_throttled(history: History, container: Container) -> Bools:
    limits = limits_of(history, CPU, container.limits.get(CPU))
    return np.asarray((column(history, "throttled") >= THROTTLED) | (history[CPU] >= AT_LIMIT * limits))


def _most_used(block: History, container: Container, resource: str) -> Floats:
    """Return the container's usage, row by row.

    A throttled container used all of its limit, however low its average.
    """
    used = np.fmax(block[resource], column(block, f"starting_{resource}"))
    if resource != CPU:
        return np.asarray(used)
    limits = limits_of(block, CPU, container.limits.get(CPU))
    return np.where(_is_throttled(block, container), np.fmax(used, limits), used)


def _last(history: History, rows: Bools, otherwise: float = -math.inf) -> float:
    return float(history.times[rows].max(initial=otherwise))
