"""From a patch to the objects in the repository that must change, and their fields."""

from collections.abc import Iterator
from typing import NamedTuple

from foresail.config.editing import PROXIES, EditSettings
from foresail.files.trees import REMOVED, Changes, Named, TreePath, at, items_at, spell_path, text_at
from foresail.model.cluster import Cluster, Workload
from foresail.model.pods import Container, Ref
from foresail.model.wording import some
from foresail.report.edits import indirect
from foresail.report.edits.fields import AHEAD, SizePaths, hpa_changes, read_hpa, size_changes, under
from foresail.report.edits.matching import NOT_FOUND, Matcher, Rendered
from foresail.report.edits.roots import PlacingError, containers_in, template_in
from foresail.report.edits.roots.unrendered import Running
from foresail.report.patches.objects import HPA
from foresail.report.patches.patch import Patch


class _Sized(NamedTuple):
    """Where one container's numbers are."""

    found: Rendered
    paths: SizePaths
    whole: bool = False
    """Whether stating any number drops the defaults of the others."""


class FieldFinder:
    def __init__(self, matcher: Matcher, running: Running, settings: EditSettings, cluster: Cluster) -> None:
        self._matcher, self._running, self._settings = matcher, running, settings
        self._defaulting = {limit_range.namespace for limit_range in cluster.limit_ranges}
        """The namespaces in which a pod may get a limit that its manifest lacks."""

    def of(self, patch: Patch) -> dict[Rendered, Changes]:
        """Return the changes by object. They are empty if Git has them all."""
        changes: dict[Rendered, dict[TreePath, object]] = {}
        own = None if patch.workload.owner else self._workload(patch.ref, patch.workload)
        for name in dict.fromkeys(key.container for key in patch.sizes):
            found, paths, whole = self._container(own, patch, name) if own else self._owned(patch, name)
            running = patch.workload.template.container(name)
            assert running
            sizes = size_changes(found.tree, paths, patch, running, whole=whole)
            if not (whole or patch.workload.owner or patch.ref.namespace in self._defaulting):
                _require_written(found, paths, patch, running)
            if any(value is REMOVED and "annotations" in path for path, value in sizes.items()):
                raise PlacingError(f"no annotation removes the limit of {name}")
            changes.setdefault(found, {}).update(sizes)
        if own and patch.changes_hpa:
            self._require_same_pod(own, patch)
        if own and patch.replicas is not None:
            changes.setdefault(own, {}).update(_count(own, patch))
        if beside := own or next(iter(changes), None):
            changes |= self._hpa(beside, patch)
        return {found: fields for found, fields in changes.items() if fields}

    def _workload(self, ref: Ref, workload: Workload) -> Rendered:
        matcher = self._matcher
        found = matcher.only(matcher.candidates(ref, workload), ref, workload)
        exact = found.key.namespace and not found.root.guessed
        rivals = [
            str(other)
            for other, running, _ in (() if exact else self._running)
            if other != ref
            and other.kind == ref.kind
            and found.key in found.root.named(other)
            and found in matcher.narrowed(matcher.candidates(other, running), other, running)
        ]
        if rivals:
            raise PlacingError(f"{found.root.title} deploys {some(rivals)} too")
        return found

    def _container(self, found: Rendered, patch: Patch, name: str) -> _Sized:
        path = found.root.container(found.key, name)
        # Istio fills in a container of its proxy's name, which then overrules the annotations.
        if path:
            return _Sized(found, under((*path, "resources"), name, patch))
        if name not in PROXIES:
            raise PlacingError(f"it has no container {name} in {found.root.title}")
        annotations = (*template_in(found.tree), "metadata", "annotations")
        paths = {key: (*annotations, text) for key, text in indirect.annotations_of(name).items()}
        return _Sized(found, paths, whole=True)

    def _require_same_pod(self, found: Rendered, patch: Patch) -> None:
        """Refuse to change an HPA over other sizes than those that ran, in containers that stay too."""
        assert patch.hpa
        watched = {metric.name for metric in patch.hpa.metrics}
        resized = {key.container for key in patch.sizes}
        places = set()
        for running in patch.workload.template.lasting():
            places.add(place := found.root.container(found.key, running.name))
            if running.name not in resized and (place or running.name in PROXIES):
                paths = self._container(found, patch, running.name).paths
                # A limit that was not seen is unknown.
                seen = (key for key in paths if key.side == "requests" or key.of(running))
                paths = {key: paths[key] for key in seen if key.resource in watched}
                size_changes(found.tree, paths, patch, running, whole=False)
        for place in containers_in(found.tree):
            lasts = "containers" in place or at(found.tree, *place, "restartPolicy") == "Always"
            if lasts and place not in places and any(not metric.container for metric in patch.hpa.metrics):
                raise PlacingError(f"Git has the container {place[-1].name}, which did not run; {AHEAD}")

    def _owned(self, patch: Patch, name: str) -> _Sized:
        workload = patch.workload
        if not (place := self._owners_field(patch.ref, workload, name)):
            # A chart that is not at hand shows no resource, but its values may still hold these sizes.
            inferred = [
                each for each in self._matcher.candidates(patch.ref, workload) if not each.root.verified
            ]
            return self._container(self._matcher.only(inferred, patch.ref, workload), patch, name)
        found, block = place
        rivals = [
            str(other)
            for other, running, _ in self._running
            if other != patch.ref
            and running.template.container(name)
            and self._owners_field(other, running, name) == place
        ]
        if rivals:
            raise PlacingError(
                f"{spell_path(block)} of {found.key.kind} {found.key.name} sizes {some(rivals)} too"
            )
        lists = [depth for depth, step in enumerate(block) if isinstance(step, Named) and step.name != name]
        if not all(at(found.tree, *block[: depth + 1]) for depth in lists):
            raise PlacingError(NOT_FOUND)
        return _Sized(found, under(block, name, patch), whole=not at(found.tree, *block))

    def _owners_field(self, ref: Ref, workload: Workload, container: str) -> tuple[Rendered, TreePath] | None:
        for field in self._settings.fields_for(workload, container):
            paths = {
                found: path
                for name in indirect.resource_names(field, workload)
                for found in self._matcher.candidates(Ref(field.kind, ref.namespace, name), workload)
                if (path := indirect.path_in(field, found.tree, name, workload))
            }
            if paths:
                found = self._matcher.only(list(paths), ref, workload)
                return found, paths[found]
        return None

    def _hpa(self, workload: Rendered, patch: Patch) -> dict[Rendered, dict[TreePath, object]]:
        """Return the HPA's changes. No request changes under a target that the review did not see."""
        hpa = patch.hpa
        found = (
            hpa and hpa.patchable and self._matcher.beside(workload, Ref(HPA, patch.ref.namespace, hpa.name))
        )
        if hpa and found:
            changes = dict(hpa_changes(found.tree, patch))
            if changes and (others := self._matcher.also_served(found, workload, patch.ref, patch.workload)):
                places = some([other.root.place for other in others])
                raise PlacingError(f"{hpa.title} in {found.root.title} may be that of {places}")
            return {found: changes}
        if hpa and patch.changes_hpa:
            raise PlacingError(f"{hpa.title} must change with it, and was not found beside it")
        moved = {key.resource for key in patch.sizes if key.side == "requests"}
        for scaler in () if hpa else self._matcher.scalers_of(workload, patch.ref, patch.workload):
            if moved & set(_shares_watched(scaler)):
                name = f"{scaler['kind']} {scaler['metadata']['name']}"
                raise PlacingError(
                    f"Git has {name}, which scales on a share of its requests and was not seen"
                )
        return {}


def _require_written(found: Rendered, paths: SizePaths, patch: Patch, running: Container) -> None:
    """Refuse to bring back a limit that Git has dropped, or to size a chart whose values are elsewhere."""
    for key in (key for key in paths if patch.sizes.get(key) and key.of(running)):
        if (
            at(found.tree, *paths[key]) is None
            and at(found.tree, *paths[key._replace(side="limits")]) is None
        ):
            if found.root.guessed:
                raise PlacingError(f"{found.root.title} does not set the {key} that ran; see edit.releases")
            if key.side == "limits":
                raise PlacingError(f"Git no longer has the {key} that ran; {AHEAD}")


def _shares_watched(scaler: object) -> Iterator[str]:
    if at(scaler, "kind") == HPA:
        yield from (metric.name for metric in read_hpa(scaler).metrics if metric.target_type == "Utilization")
    for trigger in items_at(scaler, "spec", "triggers"):
        if "AverageValue" not in (at(trigger, "metricType"), at(trigger, "metadata", "type")):
            yield text_at(trigger, "type")


def _count(found: Rendered, patch: Patch) -> Changes:
    written = at(found.tree, "spec", "replicas")
    if written not in (None, patch.workload.replicas, patch.replicas):
        raise PlacingError(f"Git has {written} replicas, where {patch.workload.replicas} ran; {AHEAD}")
    return {} if written == patch.replicas else {("spec", "replicas"): patch.replicas}
