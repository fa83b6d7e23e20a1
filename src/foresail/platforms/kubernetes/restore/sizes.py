"""Undoing what was done to pods. No size is lowered and no pod is disrupted.

A pod may hold the sizes of a quiet hour, so what was cut grows back in place. Only then does its HPA get its
percentage back, since a share of a smaller request would call for several times the replicas.

It needs no Autoscaler: a pod shows that foresail has sized it, and its owner says what it declared.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from foresail.clients.kubernetes.api import ABSENT, MANAGER, Api, ApiError, Object, key_of, version_of
from foresail.core.resizing.state import (
    ContainerResources,
    ResizeState,
    Sizes,
    cut_from,
    sizes_of,
    takes_restart,
    with_sizes,
)
from foresail.inventory.kubernetes import cluster_from, pod_from
from foresail.model.errors import InputError
from foresail.model.pods import MEMORY, Pod, Ref
from foresail.platforms.kubernetes.annotations import SIZED, UTILIZATION, annotations_of, managers_of
from foresail.platforms.kubernetes.autoscalers import AUTOSCALERS, Autoscaler
from foresail.platforms.kubernetes.fields import amend
from foresail.platforms.kubernetes.placement.deletion_costs import DELETION_COST, OURS
from foresail.platforms.kubernetes.pods import PODS, UNFINISHED
from foresail.platforms.kubernetes.resizer import LIMIT_RANGES, resize
from foresail.platforms.kubernetes.restore.owners import owner_of
from foresail.platforms.kubernetes.steering import HPA, RESOURCES, Steerable
from foresail.platforms.kubernetes.steering.triggers import Triggers
from foresail.platforms.kubernetes.targets import cron_job_of

Chore = tuple[str, Callable[[], bool]]
"""What is to be restored, and the call that does it and says whether there was anything to do."""
_REFUSED = (*ABSENT, 405, 422)


class Due(NamedTuple):
    """What a workload is to get back."""

    sizes: bool = True
    costs: bool = True


@dataclass(eq=False)
class _Held:
    pod: Pod
    thing: Object
    """Its metadata alone."""


class PodRestorer:
    """Gives pods back their declared sizes and deletion costs, in one pass.

    `due` is asked of a workload's Autoscaler, and one without any gets everything back.
    """

    def __init__(self, api: Api, due: Callable[[Autoscaler], Due], *, dry_run: bool) -> None:
        self.left: list[str] = []
        """What only new pods can put right, and what to do about it."""
        self.kept: list[str] = []
        """The sizes that were raised, and stay so."""
        self._api, self._due, self._dry_run = api, due, dry_run
        self._declared = functools.cache(self._read_declared)

    def chores(self, namespaces: tuple[str, ...]) -> Iterator[Chore]:
        restated = {
            Steerable.of(HPA, thing).target: key_of(thing)
            for thing in self._api.items(RESOURCES[HPA], namespaces)
            if UTILIZATION in annotations_of(thing)
        }
        try:
            # Pods come first, or those of an Autoscaler that is made meanwhile would pass for orphans.
            pods = self._list_pods(namespaces, {ref.namespace for ref in restated})
            autoscalers = self._list_governors(namespaces)
        except ApiError as error:
            if error.status == 403:
                return  # an account that may not look is that of a controller which changes no pod
            raise
        for ref in sorted(pods.keys() | restated.keys(), key=lambda ref: (ref.namespace, ref.name)):
            autoscaler = autoscalers.get(ref) or autoscalers.get(cron_job_of(ref))
            title = f"{ref.kind} {ref.namespace}/{ref.name}"
            sized = [held for held in pods[ref] if _was_sized(held.thing)]
            costed = [held for held in pods[ref] if OURS in annotations_of(held.thing)]
            if not (sized or costed or ref in restated):
                continue
            due = self._due(autoscaler) if autoscaler else Due()
            if due.sizes and sized:
                yield f"the sizes of {title}", functools.partial(self._grow_back, title, sized, autoscaler)
            if due.sizes and (key := restated.get(ref)):
                yield f"{HPA} {'/'.join(key)}", functools.partial(self._give_back, key, pods[ref])
            if marked := [
                held for held in pods[ref] if (due.sizes and held in sized) or (due.costs and held in costed)
            ]:
                yield f"the annotations of {title}", functools.partial(self._unmark, marked, due)

    def _grow_back(self, title: str, pods: list[_Held], autoscaler: Autoscaler | None) -> bool:
        grew, stuck = False, False
        for entry in pods:
            declared, held = self._declared_by(entry), {own.key: own for own in sizes_of(entry.pod.spec)}
            for size in declared:
                if (own := held.get(size.key)) and size.is_below(own):
                    note = _raised(title, own, size, _was_killed(entry.pod, own, autoscaler))
                    self.kept += [note] if note not in self.kept else []
            if sizes := tuple(held[size.key].at_least(size) for size in cut_from(entry.pod.spec, declared)):
                if self._resize(entry, sizes):
                    grew = True
                else:
                    stuck = True
        if stuck:
            self.left.append(f"{title} has pods that cannot grow in place. Restart them.")
        return grew

    def _resize(self, held: _Held, sizes: Sizes) -> bool:
        if takes_restart(held.pod.spec, sizes):
            return False
        try:
            if not self._dry_run:
                resize(self._api, held.pod, sizes)
        except ApiError as error:
            if error.status not in _REFUSED:
                raise
            return error.status == 404 and held.pod.name in str(error)  # it has gone
        held.pod = replace(held.pod, spec=with_sizes(held.pod.spec, sizes))
        return True

    def _give_back(self, key: tuple[str, str], pods: list[_Held]) -> bool:
        path = RESOURCES[HPA].path(*key)
        triggers = Triggers.of(self._api.get(path))
        if any(triggers.is_needed_by(held.pod.spec) for held in pods):
            self.left.append(
                f"{HPA} {'/'.join(key)} keeps its target as an amount while a pod has a smaller request "
                "than it declared. Restart the pods, and restore again."
            )
            return False
        if (patch := triggers.patch({})) and not self._dry_run:
            amend(self._api, path, patch, version_of(triggers.thing))
        return bool(patch)

    def _unmark(self, pods: list[_Held], due: Due) -> bool:
        """Remove foresail's annotations. A pod that is still cut stays marked, to be found again."""
        changed = False
        for entry in pods:
            sized, held = _was_sized(entry.thing), annotations_of(entry.thing)
            annotations = _without_costs(held) if due.costs else {}
            if sized and due.sizes and not cut_from(entry.pod.spec, self._declared_by(entry)):
                annotations[SIZED] = None
            elif not annotations:
                continue
            elif sized:  # the write gives up foresail's fields, which may be the only sign of the resize
                annotations[SIZED] = held.get(SIZED, "in place")
            changed, patch = True, {"metadata": {"annotations": annotations}}
            try:
                if not self._dry_run:
                    amend(self._api, PODS.path(*key_of(entry.thing)), patch, None)
            except ApiError as error:
                if error.status != 404:
                    raise
        return changed

    def _declared_by(self, held: _Held) -> Sizes:
        owner = owner_of(held.thing)
        return self._declared(owner, held.pod.spec.namespace) if owner else ()

    def _read_declared(self, path: str, namespace: str) -> Sizes:
        """The sizes in an owner's template, with the namespace's defaults."""
        if not (owner := self._api.find(path)):
            return ()
        alone = owner | {"metadata": {"namespace": namespace, "name": key_of(owner)[1]}}
        ranges = (
            item | {"kind": "LimitRange", "apiVersion": "v1"}
            for item in self._api.items(LIMIT_RANGES, (namespace,))
        )
        return tuple(
            size
            for workload in cluster_from([alone, *ranges]).workloads
            for size in sizes_of(workload.template)
        )

    def _list_governors(self, namespaces: tuple[str, ...]) -> Mapping[Ref | None, Autoscaler]:
        try:
            found = [Autoscaler.of(thing) for thing in self._api.items(AUTOSCALERS, namespaces)]
        except ApiError as error:
            if error.status != 404:
                raise
            found = []
        found.sort(key=lambda autoscaler: autoscaler.precedence, reverse=True)
        return {autoscaler.target.identity: autoscaler for autoscaler in found if autoscaler.controller}

    def _list_pods(self, namespaces: tuple[str, ...], whole: set[str]) -> dict[Ref, list[_Held]]:
        """List the pods by owner: those that foresail has changed, and every pod of the namespaces in
        `whole`.
        """
        found = defaultdict(list)
        for namespace in namespaces or ("",):
            for page in self._api.pages(PODS.path(namespace), fieldSelector=UNFINISHED):
                for thing in page.get("items") or ():
                    if _was_sized(thing) or OURS in annotations_of(thing) or key_of(thing)[0] in whole:
                        with suppress(InputError):
                            if (pod := pod_from(thing)).owner and not pod.terminating:
                                found[pod.owner].append(_Held(pod, {"metadata": thing["metadata"]}))
        return found


def _was_sized(pod: Object) -> bool:
    return SIZED in annotations_of(pod) or MANAGER in managers_of(pod, "containers", "initContainers")


def _was_killed(pod: Pod, size: ContainerResources, autoscaler: Autoscaler | None) -> bool:
    """Whether this size answers an OOM kill, of this pod or of one that its Autoscaler remembers."""
    floors, state = ResizeState.load(autoscaler and autoscaler.sizing).floors, pod.states.get(size.container)
    remembered = any((floor.container, floor.resource) == size.key for floor in floors)
    return size.resource == MEMORY and (remembered or bool(state and state.oom_killed_at))


def _raised(title: str, own: ContainerResources, declared: ContainerResources, killed: bool) -> str:
    return (
        f"{title} keeps {own.resource} of {own.container} at {own}, to which it was raised"
        f"{' after an OOM kill' if killed else ''}. Put that in its manifest, or new pods get {declared}."
    )


def _without_costs(annotations: Mapping[str, str]) -> dict[str, str | None]:
    """Return the patch that removes foresail's deletion costs.

    A deletion cost that is not the one that foresail wrote is its owner's.
    """
    if OURS not in annotations:
        return {}
    return dict.fromkeys(
        [OURS, DELETION_COST] if annotations.get(DELETION_COST) == annotations[OURS] else [OURS]
    )
