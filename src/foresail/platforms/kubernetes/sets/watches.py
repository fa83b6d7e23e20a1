"""What sets need to see of a cluster. A cluster without a set has only the watch that looks for one."""

import functools
import threading
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from foresail.clients.kubernetes.api import ABSENT, Api, Object, Resource
from foresail.clients.kubernetes.informer import Informer
from foresail.files.fields import Field
from foresail.inventory.kubernetes.policies import budget_from
from foresail.model.cluster import Workload
from foresail.model.pods import Ref
from foresail.model.policies import Budget
from foresail.model.scheduling import Labels
from foresail.platforms.kubernetes.autoscalers import AUTOSCALERS, Autoscaler
from foresail.platforms.kubernetes.sets.members import Member
from foresail.platforms.kubernetes.sets.selection import ENROLLED, workload_in

NAMESPACES = Resource("v1", "namespaces")
BUDGETS = Resource("policy/v1", "poddisruptionbudgets")


class SetView(NamedTuple):
    """The cluster at one moment."""

    members: Mapping[Ref, Member]
    hand_written: Mapping[Ref, Autoscaler]
    """These two are by target."""
    namespaces: Mapping[str, Labels]
    """Without those that are being deleted, in which nothing can be created."""
    workloads: list[Workload]
    budgets: Mapping[str, tuple[Budget, ...]]
    """By namespace."""
    unseen: set[str]
    """The kinds that may not be read. Their workloads are not gone for that."""


class SetWatches:
    def __init__(self, api: Api, namespaces: tuple[str, ...], stop: threading.Event) -> None:
        self.autoscalers = Informer(api, AUTOSCALERS, Member.of, namespaces, stop)
        self._namespaces = Informer(api, NAMESPACES, _labels_unless_going, (), stop)
        self._budgets = Informer(
            api, BUDGETS, lambda thing: budget_from(Field(thing, "PodDisruptionBudget")), namespaces, stop
        )
        self._workloads = {
            kind: Informer(api, resource, functools.partial(workload_in, kind), namespaces, stop)
            for kind, resource in ENROLLED.items()
        }

    def view(self) -> SetView:
        """Return what the watches show, or raise UnavailableError if any may be out of date."""
        workloads: list[Workload] = []
        unseen: set[str] = set()
        budgets: dict[str, tuple[Budget, ...]] = defaultdict(tuple)
        for kind, watch in self._workloads.items():
            if (trouble := watch.answered().trouble) and trouble.status in ABSENT:
                unseen |= {kind} if trouble.status == 403 else set()
            else:
                workloads += filter(None, watch.current().values())
        for budget in self._budgets.answered().current().values():
            budgets[budget.namespace] += (budget,)
        namespaces = self._namespaces.answered().current()
        autoscalers = self.autoscalers.answered().current().values()
        return SetView(
            {found.autoscaler.target.identity: found for found in autoscalers if found.autoscaler.enrolled},
            {
                found.autoscaler.target.identity: found.autoscaler
                for found in autoscalers
                if not found.autoscaler.enrolled
            },
            {name: labels for (_, name), labels in namespaces.items() if labels is not None},
            workloads,
            budgets,
            unseen,
        )


def _labels_unless_going(namespace: Object) -> Labels | None:
    metadata = namespace["metadata"]
    return None if "deletionTimestamp" in metadata else dict(metadata.get("labels", {}))
