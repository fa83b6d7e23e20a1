"""Workloads that call each other, or share a controller, are replayed together."""

import functools
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from foresail.decide import Decider
from foresail.jobs.replay_workload import PID, Peers, Request, WorkloadReplay, replay_workload, with_capacity
from foresail.model.history import History
from foresail.scale.calls import resolve_calls
from foresail.scale.policy import State
from foresail.scale.scaler import Decisions
from foresail.scale.slo import NoCapacityError
from foresail.settings import WorkloadSettings
from foresail.simulate.loop_fleet import close_loops, is_coupled


class Member(NamedTuple):
    history: History
    settings: WorkloadSettings


def grouped(members: Iterable[Member], called: Collection[str]) -> Iterator[list[Member]]:
    """Each workload that stands alone as it comes, and then all the others at once."""
    linked = []
    for member in members:
        history, scale = member.history, member.settings.scale
        if scale.calls or is_coupled(scale) or history.name in called or history.workload in called:
            linked.append(member)
        else:
            yield [member]
    if linked:
        yield linked


def replay_group(request: Request, group: Sequence[Member]) -> dict[str, WorkloadReplay | NoCapacityError]:
    """A workload without a capacity is skipped, unless others depend on it."""
    members = {member.history.name: member for member in group}
    calls = resolve_calls({name: member.settings.scale.calls for name, member in members.items()})
    coupled = [
        name
        for name in calls
        if is_coupled(scale := members[name].settings.scale) and PID in (scale.policy, *request.policies)
    ]

    @functools.cache
    def together(guards: bool) -> dict[str, tuple[State, Decisions]]:
        loops = [
            (Decider(own, history.step, PID, guarded=guards or None).scaler, with_capacity(history, own))
            for history, own in map(members.__getitem__, coupled)
        ]
        return dict(zip(coupled, close_loops(loops), strict=True))

    results: dict[str, WorkloadReplay] = {}
    for name, callees in calls.items():
        called = [(times, results[callee]) for callee, times in callees.items()]
        peers = Peers(called, together if name in coupled else None, linked=len(group) > 1)
        try:
            results[name] = replay_workload(*members[name], request, peers)
        except NoCapacityError as error:
            if peers.linked:
                raise
            return {name: error}
    return {name: results[name] for name in members}
