"""Swarm as a platform: a manager's view in, conditional writes out."""

import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from foresail.clients.docker import Engine, EngineError, Object, version_of
from foresail.config.labels import DISPOSABLE, LOCAL_DATA
from foresail.controller.platform import Role
from foresail.core.workload import ManagedWorkload
from foresail.model.errors import OutdatedError, UnavailableError
from foresail.model.status import Event, ScaleAction, Status
from foresail.platforms.swarm.lease import SwarmLease
from foresail.platforms.swarm.metrics.addresses import log_of
from foresail.platforms.swarm.records import (
    STATUS,
    dump_status,
    enrolment_in,
    read_record,
    read_records,
    status_in,
    write_record,
)
from foresail.platforms.swarm.rollback import CAVEAT, save_target
from foresail.platforms.swarm.services import UNDO, Service, read_services
from foresail.platforms.swarm.tasks import is_mixed, is_stranded, pods_of, read_tasks, wanted
from foresail.platforms.swarm.updates import why_not_write


@dataclass(frozen=True)
class SwarmState:
    """The Swarm at one moment. Services go by name, and all else by id."""

    services: Mapping[str, Service] = field(default_factory=dict)
    tasks: Mapping[str, Sequence[Object]] = field(default_factory=dict)
    """Of the services that have opted in, and of the proxies whose logs they name."""
    nodes: Mapping[str, Object] = field(default_factory=dict)
    records: Mapping[str, dict[str, str]] = field(default_factory=dict)

    @property
    def opted_in(self) -> list[Service]:
        return [service for service in self.services.values() if service.opted_in]

    def tasks_of(self, name: str) -> Sequence[Object]:
        return self.tasks.get(self.services[name].id, ()) if name in self.services else ()

    def is_changing(self, service: Service) -> bool:
        tasks, now = self.tasks[service.id], time.time()
        updating = service.updating or is_mixed(tasks) or bool(why_not_write(service, tasks, now))
        return updating or is_stranded(tasks, self.nodes, now)


def read_state(engine: Engine) -> SwarmState:
    records = read_records(engine)
    state = SwarmState({service.name: service for service in read_services(engine, records)})
    logs = (log_of(query) for service in state.opted_in for _, query in service.spec.signals.signals_to_read)
    proxies = [state.services[log.proxy] for log in logs if log and log.proxy in state.services]
    tasks = read_tasks(engine, list({service.id for service in (*state.opted_in, *proxies)}))
    nodes = {node["ID"]: node for node in engine.items("nodes")}
    return SwarmState(state.services, tasks, nodes, records)


def title_of(engine: Engine) -> str:
    """The same from every manager, so that history outlives a move to another."""
    if not (swarm := engine.get("/info").get("Swarm", {})).get("ControlAvailable") or "Cluster" not in swarm:
        raise EngineError(f"The Docker engine at {engine.address} is not the manager of a working Swarm.")
    return f"Swarm {swarm['Cluster']['ID']}"


class Swarm:
    def __init__(self, engine: Engine, lease: SwarmLease) -> None:
        self.engine, self.lease, self.title = engine, lease, title_of(engine)
        self.state = SwarmState()
        self.seen_at = -math.inf
        """When the loop last took a snapshot, by the monotonic clock."""
        self._writing = threading.Lock()
        self._kept: set[tuple[str, int]] = set()
        self.steer: Callable[[ManagedWorkload, int], int] = lambda workload, count: workload.current
        """Host choice. It moves the count toward an order, and says how far it came."""

    @property
    def role(self) -> Role:
        return self.lease.role

    def refresh(self) -> SwarmState:
        """Read the state afresh. Swarm has no watch for tasks, so the manager is asked."""
        self.state = state = read_state(self.engine)
        return state

    def snapshot(self) -> Sequence[ManagedWorkload]:
        state = self.refresh()
        self.seen_at = time.monotonic()
        return [_workload(service, state) for service in state.opted_in]

    def apply(self, workload: ManagedWorkload, action: ScaleAction) -> None:
        if (service := self.state.services.get(workload.name)) and (why := _why_not_scale(service)):
            raise UnavailableError(why)
        if (count := self.steer(workload, action.replicas)) != action.replicas:
            self.scale(workload, count, action.replicas)

    def publish(self, workload: ManagedWorkload, status: Status, events: Sequence[Event]) -> None:
        """Store a workload's status. Swarm takes no events from outside, and the log has them already."""
        self.remember(workload.revision, STATUS, dump_status(status))

    def remember(self, revision: str, label: str, text: str) -> None:
        self.lease.check_lead()
        write_record(self.engine, _id_in(revision), label, text)

    def scale(
        self, workload: ManagedWorkload, before: int, after: int, more: Callable[[Object], object] = bool
    ) -> None:
        """Set a service's replicas. `more` may edit the spec further."""

        def change(service: Service) -> Object:
            if service.count != before:
                raise OutdatedError("Someone else changed the count meanwhile.")
            if why := _why_not_scale(service):
                raise UnavailableError(why)
            more(spec := service.draft(after))
            return spec

        self.write(workload.revision, change)

    def write(self, revision: str, change: Callable[[Service], Object]) -> None:
        """Change a service as it stands now, outside any update, once its rollback target is safe."""

        def checked(raw: Object) -> Object:
            service = Service(raw, enrolment_in(read_record(self.engine, raw["ID"])))
            if service.revision != revision:
                raise OutdatedError("Its labels were edited meanwhile.")
            if service.paused or self.role.paused:
                raise OutdatedError("It was paused meanwhile.")
            if UNDO in service.labels:
                raise OutdatedError("An unfinished removal is being undone.")
            # A deploy after this read changes the service's version, and so fails the write.
            if why := why_not_write(service, read_tasks(self.engine, [service.id])[service.id], time.time()):
                raise UnavailableError(why)
            save_target(self.engine, service, spec := change(service))
            self.lease.check_lead()
            return spec

        try:
            with self._writing:
                self.engine.edit("services", _id_in(revision), checked)
        except EngineError as error:
            if error.status == 404:
                raise OutdatedError("The service has been removed.") from None
            raise

    def keep_targets(self, services: Sequence[Service]) -> None:
        """Save them after each deployment too, or pausing a service by label would lose its target."""
        acting = (
            service
            for service in services
            if service.spec.stage != "observe" or service.spec.sizing.mode != "Off"
        )
        versions = {
            (service.id, version_of(service.raw)) for service in acting if "PreviousSpec" in service.raw
        }
        for key, _ in versions - self._kept:
            with self._writing:
                save_target(self.engine, Service(self.engine.get(f"/services/{key}")))
        self._kept = versions


def _id_in(revision: str) -> str:
    """Return the service's id from a revision.

    A name would do wrong by a service that was removed and made again.
    """
    return revision.partition("/")[0]


def _why_not_scale(service: Service) -> str:
    if not service.keeps_data:
        return ""
    return (
        f"No task is added or removed, since {service.keeps_data}. "
        f"If that data may be lost or shared, set the label {LOCAL_DATA} to {DISPOSABLE}."
    )


def _workload(service: Service, state: SwarmState) -> ManagedWorkload:
    stacked = "com.docker.stack.namespace" in service.labels
    tasks, now = state.tasks[service.id], time.time()
    return ManagedWorkload(
        service.name,
        service.name,
        "Service",
        revision=service.revision,
        spec=service.spec,
        problem=service.problem,
        enrolled=service.takes_defaults,
        current=len(wanted(tasks)) if service.count is None else service.count,
        pods=pods_of(service.name, tasks, state.nodes, now),
        changing=state.is_changing(service),
        frozen=_why_not_scale(service) or why_not_write(service, tasks, now),
        paused=service.paused,
        writers="`docker stack deploy`, or a person," if stacked else "",
        published=status_in(state.records.get(service.id, {})),
        caveat=_why_not_scale(service) or CAVEAT,
        remedy="To keep the live count, deploy with the file that `foresail override` prints.",
    )
