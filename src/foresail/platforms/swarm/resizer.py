"""Live sizing on Swarm. New sizes go into the service, which replaces its tasks by its update rules."""

import functools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from foresail.clients.docker import Engine, Object
from foresail.controller.journal import Journal
from foresail.core.resizing.state import ResizeState
from foresail.core.resizing.target import ResizeStep, ResizeTarget
from foresail.inventory.swarm import ENDED, cluster_from
from foresail.metrics.source import only
from foresail.model.errors import InputError, OutdatedError, UnavailableError
from foresail.model.history import History
from foresail.model.pods import ContainerState, Pod, Ref
from foresail.model.resources import RESOURCES
from foresail.model.status import Event, parse_time
from foresail.platforms.swarm.declared import put_sizes
from foresail.platforms.swarm.metrics.history import of_task, recorded
from foresail.platforms.swarm.metrics.usage import COLUMNS
from foresail.platforms.swarm.platform import Swarm, SwarmState
from foresail.platforms.swarm.records import SIZING
from foresail.platforms.swarm.services import Service
from foresail.platforms.swarm.tasks import oom_killed_at, since, state_of, wanted
from foresail.size.constraints import Rulebook
from foresail.size.constraints.room import free_nodes, needs_room, why_data_is_at_risk


@dataclass(frozen=True)
class ServiceResizer:
    platform: Swarm

    def resize_targets(self) -> Mapping[str, ResizeTarget | Exception]:
        if not _sized(self.platform.state):
            return {}
        state = self.platform.refresh()  # the last may be from before the last `remember`
        placed = functools.cache(lambda: _placed(self.platform.engine))
        writes = not self.platform.lease.observes
        return {
            service.name: _resize_target_or_error(service, state, placed, writes=writes)
            for service in _sized(state)
        }

    def remember(self, resize_target: ResizeTarget, state: ResizeState, events: Sequence[Event]) -> None:
        self.platform.remember(resize_target.revision, SIZING, json.dumps(state.dump()))

    def keep_triggers(self, resize_target: ResizeTarget, triggers: Mapping[int, float]) -> bool:
        return False

    def blocked_reason(self, resize_target: ResizeTarget, replica: Pod) -> str:
        return ""

    def act(self, resize_target: ResizeTarget, step: ResizeStep) -> None:
        def change(service: Service) -> Object:
            if (
                service.updating
                or cluster_from([service.raw]).workloads[0].template != resize_target.workload.template
            ):
                raise OutdatedError("It was deployed meanwhile.")
            put_sizes(spec := service.draft(), step.sizes)
            if service.keeps_data:  # a cut that is taken back was never a proposal, and nodes change
                _check_data(service, spec, _placed(self.platform.engine))
            return spec

        self.platform.write(resize_target.revision, change)


@dataclass(frozen=True)
class JournalMeter:
    journal: Journal

    def usage(self, workloads: Sequence[Ref], start: float, end: float, step: float) -> Iterator[History]:
        for workload in workloads:
            history = recorded(self.journal, workload.name, start, step)
            if history and len(history := history.rows(0, int((history.times <= end).sum()))):
                yield only(of_task(history), RESOURCES, list(COLUMNS))


def resize_state_in(record: Mapping[str, str]) -> ResizeState:
    with suppress(KeyError, ValueError):
        return ResizeState.load(json.loads(record[SIZING]))
    return ResizeState()


def _sized(state: SwarmState) -> list[Service]:
    return [
        service
        for service in state.opted_in
        if service.spec.sizing.asked or resize_state_in(state.records.get(service.id, {})) != ResizeState()
    ]


def _placed(engine: Engine) -> list[Object]:
    """The nodes, and every task that reserves room or waits for some."""
    tasks = (task for task in engine.items("tasks") if state_of(task) not in ENDED)
    # Without their rules, since one misspelt constraint must not stall the other services.
    bare = (task | {"Spec": {"Resources": task["Spec"].get("Resources")}} for task in tasks)
    return [*engine.items("nodes"), *bare]


def _check_data(service: Service, spec: Object, placed: Sequence[Object]) -> None:
    cluster, after = cluster_from([service.raw, *placed]), cluster_from([{"Spec": spec}]).workloads[0]
    (workload,) = cluster.workloads
    free, tasks = free_nodes(cluster, workload), cluster.pods_of(workload)
    if why := why_data_is_at_risk(workload, after.template.requests, free, tasks):
        raise UnavailableError(f"It is not resized, since {why}.")


def _resize_target_or_error(
    service: Service, state: SwarmState, placed: Callable[[], Sequence[Object]], *, writes: bool
) -> ResizeTarget | Exception:
    try:
        if service.problem:
            return InputError(service.problem.message)
        resize_target = _resize_target(service, state)
        if not (writes and service.spec.sizing.mode == "Auto"):  # mere advice moves no task
            return replace(resize_target, workload=replace(resize_target.workload, pinned=""))
        if not needs_room(resize_target.workload):
            return resize_target
        free = free_nodes(cluster_from([service.raw, *placed()]), resize_target.workload)
        return replace(resize_target, constraints=replace(resize_target.constraints, free=free))
    except InputError as error:  # Swarm accepts a misspelt constraint, which must not stall the rest
        return error


def _resize_target(service: Service, state: SwarmState) -> ResizeTarget:
    living, killed = wanted(state.tasks[service.id]), list(filter(oom_killed_at, state.tasks[service.id]))
    # Without its status a task that has ended is still read, as one that is on its way out.
    ended = [task | {"Status": {}, "DesiredState": "shutdown"} for task in killed]
    cluster = cluster_from([service.raw, *state.nodes.values(), *living, *ended])
    replicas = []
    for task, pod in zip((*living, *killed), cluster.pods, strict=True):
        states = {service.name: ContainerState(oom_killed_at=oom_killed_at(task))}
        started, created = since(task) if pod.ready else None, parse_time(task["CreatedAt"])
        replicas.append(replace(pod, started=started, created=created, states=states))
    cluster = replace(cluster, pods=tuple(replicas))
    return ResizeTarget(
        service.name,
        cluster.workloads[0],
        service.spec,
        resize_state_in(state.records.get(service.id, {})),
        replicas,
        # Free room is unknown here, without the other services' tasks.
        replace(Rulebook(cluster).of(cluster.workloads[0]), free=()),
        service.revision,
        paused=service.paused,
        changing=state.is_changing(service),
        rolls=True,
        hosts=[node for node in cluster.nodes if any(pod.node == node.name for pod in replicas)],
        enrolled=service.takes_defaults,
    )
