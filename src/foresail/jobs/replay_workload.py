"""One workload's history under each policy."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from foresail.decide import Decider
from foresail.model.errors import InputError
from foresail.model.history import Floats, History, carry_forward
from foresail.scale.demand import demand_of
from foresail.scale.hpa import LOOSENED_TARGET
from foresail.scale.policy import Context
from foresail.scale.registry import find_policy
from foresail.scale.scaler import Decisions
from foresail.settings import WorkloadSettings
from foresail.simulate.incidents import Incident, worst_incidents
from foresail.simulate.outcome import Outcome, Trial
from foresail.simulate.tuning import BEHAVIOURS, HpaTuner, Tuning
from foresail.simulate.verdict import Verdict, weigh

HPA, TUNED, RECORDED, FORESIGHT = "hpa", "tuned hpa", "recorded", "foresight"
STEERED = {"steer-up": False, "steer-full": True}
"""An HPA whose minimum follows the workload's policy, and whether its target is loosened to the capacity."""
_CURVE_RISKS = (0.1, 0.3, 3)
_CURVE_TARGETS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


@dataclass(frozen=True)
class Request:
    policies: Sequence[str] = ()
    """The first is the one that is judged. With none, each workload's own."""
    compare: bool = True
    curves: bool = False
    guards: bool = False


@dataclass(frozen=True, eq=False)
class Timeline:
    """A replay row by row."""

    history: History
    trial: Trial
    decisions: Decisions
    """Those of the first policy."""
    replicas: Mapping[str, Floats]


@dataclass(frozen=True)
class Match:
    """How closely the simulated HPA follows the recorded count."""

    close: float
    """The share of rows within one replica, or 10%."""
    bill: float
    """Simulated replicas over recorded ones."""


@dataclass(frozen=True, eq=False)
class WorkloadReplay:
    name: str
    settings: WorkloadSettings
    step: float
    policy: str
    outcomes: Mapping[str, Outcome]
    remarks: Sequence[str]
    timeline: Timeline | None
    incidents: Sequence[Incident] = ()
    verdict: Verdict | None = None
    tuning: Tuning | None = None
    match: Match | None = None
    curves: Mapping[str, Mapping[str, Outcome]] = field(default_factory=dict)
    """For each policy, its outcome under other risks or targets."""

    @property
    def outcome(self) -> Outcome:
        return self.outcomes[self.policy]


def replay_workload(history: History, settings: WorkloadSettings, request: Request) -> WorkloadReplay:
    history = with_capacity(history, settings)
    context = Context(settings.scale, settings.risk, history.step, settings.forecast)
    trial = Trial(demand_of(history), history.step, context.lag)
    names = list(dict.fromkeys([*(request.policies or [settings.scale.policy]), *[HPA] * request.compare]))
    runs = {name: run_policy(name, history, settings, request.guards) for name in names}
    decisions, remarks = runs[names[0]]
    replicas = {name: run.replicas for name, (run, _) in runs.items()}
    if history.labels.get("capacity_basis") == "assumed" and not settings.scale.capacity:
        remarks.append("its capacity is assumed from its CPU request")
    outcomes = {name: trial.judge(counts) for name, counts in replicas.items()}
    timeline = Timeline(history, trial, decisions, replicas)
    result = WorkloadReplay(history.name, settings, history.step, names[0], outcomes, remarks, timeline)
    if not result.outcome.hours:
        return replace(result, verdict=Verdict("too little data", "no load was measured after the warm-up"))
    result = replace(result, incidents=worst_incidents(trial, decisions, history.start))
    return _compare(result, timeline, context, request) if request.compare else result


def with_capacity(history: History, settings: WorkloadSettings) -> History:
    """With a capacity for each row: the one that was set, or else the latest that history gives."""
    if settings.scale.capacity:
        return history.with_columns(capacity=np.full(len(history), settings.scale.capacity))
    capacity = history.columns.get("capacity", np.zeros(1))
    if not (capacity > 0).any():
        raise NoCapacityError(
            f"{history.name} has no capacity, the load that one replica carries. "
            "Give --capacity, a 'capacity' column, or scale.capacity in foresail.yaml."
        )
    return history.with_columns(capacity=carry_forward(np.where(capacity > 0, capacity, np.nan)))


class NoCapacityError(InputError):
    """A workload cannot be replayed, though others in its fleet may be."""


def run_policy(
    name: str, history: History, settings: WorkloadSettings, guards: bool = False
) -> tuple[Decisions, list[str]]:
    """A policy's decisions, and what it has to say of its footing."""
    if name in STEERED:
        return _steer(history, settings, loosen=STEERED[name])
    decider = Decider(settings, history.step, name, guarded=guards or None)
    policy = decider.scaler.policy
    if missing := [column for column in policy.columns if column not in history]:
        raise InputError(f"{history.name} has no '{missing[0]}' column, which {name} needs. Add it.")
    state, decisions = decider.replay(history)
    return decisions, policy.remarks(state)


def _steer(history: History, settings: WorkloadSettings, *, loosen: bool) -> tuple[Decisions, list[str]]:
    steering, remarks = run_policy(settings.scale.policy, history, settings, guards=True)
    if loosen:
        hpa = settings.scale.hpa.model_copy(
            update={"target": LOOSENED_TARGET, "request": None, "average": None}
        )
        settings = settings.model_copy(update={"scale": settings.scale.model_copy(update={"hpa": hpa})})
    return run_policy(HPA, history.with_columns(min_replicas=steering.replicas), settings)[0], remarks


def _compare(
    result: WorkloadReplay, timeline: Timeline, context: Context, request: Request
) -> WorkloadReplay:
    history, trial, scale = timeline.history, timeline.trial, context.settings
    tuner = HpaTuner(context, history, trial)
    tuned = tuner.tune(context.risk)
    others = {TUNED: tuned.replicas, FORESIGHT: trial.foresight(scale.min, scale.max or math.inf)}
    match = None
    if (recorded := recorded_replicas(history)) is not None:
        others[RECORDED] = recorded
        match = _match(timeline.replicas[HPA][trial.first :], history["replicas"][trial.first :])
    outcomes = {**result.outcomes, **{name: trial.judge(counts) for name, counts in others.items()}}
    verdict = weigh(
        result.policy, result.outcome, outcomes[HPA], tuned.outcome, outcomes[FORESIGHT], context.risk
    )
    return replace(
        result,
        outcomes=outcomes,
        timeline=replace(timeline, replicas={**timeline.replicas, **others}),
        verdict=verdict,
        tuning=tuned.tuning,
        match=match,
        curves=_curves(result, timeline, tuner, request) if request.curves else {},
    )


def recorded_replicas(history: History) -> Floats | None:
    """The counts that really ran, with the nearest earlier one standing in for a gap."""
    if "replicas" not in history or np.isnan(history["replicas"]).all():
        return None
    counts = carry_forward(history["replicas"])
    return np.where(np.isnan(counts), counts[~np.isnan(counts)][0], counts)


def _match(simulated: Floats, recorded: Floats) -> Match | None:
    known = recorded > 0
    if not known.any():
        return None
    simulated, recorded = simulated[known], recorded[known]
    close = np.abs(simulated - recorded) <= np.maximum(1, 0.1 * recorded)
    return Match(float(close.mean()), float(simulated.sum() / recorded.sum()))


def _curves(
    result: WorkloadReplay, timeline: Timeline, tuner: HpaTuner, request: Request
) -> dict[str, dict[str, Outcome]]:
    settings, judge = result.settings, timeline.trial.judge
    risks = sorted({settings.risk, *(min(0.5, settings.risk * factor) for factor in _CURVE_RISKS)})
    plain = [Tuning(target, settings.scale.min, *BEHAVIOURS[0]) for target in _CURVE_TARGETS]
    curves = {
        HPA: {f"target {one.target:.0%}": judge(tuner.run(one)) for one in plain},
        TUNED: {str(tuned.tuning): tuned.outcome for tuned in map(tuner.tune, risks)},
    }

    def at(name: str, risk: float) -> Outcome:
        if risk == settings.risk:
            return result.outcomes[name]
        changed = settings.model_copy(update={"risk": risk})
        return judge(run_policy(name, timeline.history, changed, request.guards)[0].replicas)

    for name in result.outcomes.keys() - STEERED.keys():
        if find_policy(name).aims_at_risk:
            curves[name] = {f"risk {100 * risk:.2g}%": at(name, risk) for risk in risks}
    return curves
