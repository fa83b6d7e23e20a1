"""What the leader puts right between steps."""

import logging
from contextlib import suppress

from foresail.clients.docker import EngineError
from foresail.logs import log
from foresail.model.errors import UnavailableError
from foresail.platforms.swarm.placement import NodeChooser
from foresail.platforms.swarm.platform import Swarm
from foresail.platforms.swarm.records import ROLE, SERVICE, labels_of
from foresail.platforms.swarm.services import UNDO, Service, read_services


def repair(platform: Swarm, node_chooser: NodeChooser) -> None:
    """Mend what foresail's own writes have left behind. A pause does not stop it."""
    if not platform.role.leading or not node_chooser.busy.acquire(blocking=False):
        return
    failure = None
    try:
        for service in (services := read_services(platform.engine, platform.state.records)):
            try:
                _mend(node_chooser, service)
            except UnavailableError as error:  # one service must not stall the rest
                failure = UnavailableError(f"{service.name}: {error}")
        node_chooser.unmark()
        platform.keep_targets(services)
    finally:
        node_chooser.busy.release()
    if failure:
        raise failure


def forget(platform: Swarm) -> None:
    """Remove the configs of services that are gone. One that only opts out keeps its rollback target."""
    if not platform.role.leading:
        return
    configs = platform.engine.items("configs", label=[ROLE, SERVICE])
    there = {service["ID"] for service in platform.engine.items("services")}
    for config in configs:
        if labels_of(config)[SERVICE] not in there:
            with suppress(EngineError):
                platform.engine.delete("configs", config)


def _mend(node_chooser: NodeChooser, service: Service) -> None:
    if UNDO in service.labels:
        node_chooser.unbar(service)
        log("Undid a removal that was left unfinished", logging.WARNING, workload=service.name)
