"""What the leader puts right between steps."""

import logging
from collections.abc import Callable
from contextlib import suppress

from foresail.control.logs import log
from foresail.platforms.swarm.engine import EngineError, Object
from foresail.platforms.swarm.hosts import Hosts
from foresail.platforms.swarm.labels import own
from foresail.platforms.swarm.platform import Swarm
from foresail.platforms.swarm.records import ROLE, SERVICE, labels_of
from foresail.platforms.swarm.rollback import unfinished_rollback
from foresail.platforms.swarm.services import UNDO, Service, undone


def repair(platform: Swarm, hosts: Hosts) -> None:
    """Mend what foresail's own writes have left behind. A pause does not stop it."""
    if not platform.role.leading or not hosts.busy.acquire(blocking=False):
        return
    engine = platform.engine

    def mend(service: Service, what: str, change: Callable[[Service], Object | None]) -> None:
        if change(service):
            engine.edit("services", service.id, lambda raw: change(Service(raw)))
            log(what, logging.WARNING, workload=service.name)

    try:
        for service in (services := list(map(Service, engine.items("services")))):
            mend(service, "Undid a removal that was left unfinished", _unbarred)
            if own(service.labels):
                what = "An update failed, and Swarm rolled back only the scaling, so foresail did the rest"
                mend(service, what, lambda found: unfinished_rollback(engine, found))
        hosts.unmark()
        platform.keep_targets(services)
    finally:
        hosts.busy.release()


def forget(platform: Swarm) -> None:
    """Remove the configs of services that are gone. One that only opts out keeps its rollback target."""
    if not platform.role.leading:
        return
    configs = platform.engine.items("configs", label=[ROLE, SERVICE])
    there = {service["ID"] for service in platform.engine.items("services")}
    for one in configs:
        if labels_of(one)[SERVICE] not in there:
            with suppress(EngineError):
                platform.engine.delete("configs", one)


def _unbarred(service: Service) -> Object | None:
    return undone(service.raw["Spec"]) if UNDO in service.labels else None
