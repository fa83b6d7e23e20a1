"""Helm releases whose chart is not at hand. A value is taken to set a field only on strong evidence."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from foresail.files.trees import (
    REMOVED,
    Changes,
    Named,
    TreePath,
    at,
    changed,
    keys_at,
    put,
    spell_path,
    walk,
)
from foresail.model.cluster import Workload
from foresail.model.pods import Container, Ref
from foresail.model.policies import Hpa
from foresail.model.scheduling import label
from foresail.report.edits.checkout import Scratch
from foresail.report.edits.fields import amount_of, same_amount
from foresail.report.edits.roots import ObjectKey, PlacingError, Root, Way, template_in
from foresail.report.edits.roots.helm import Release, ValuesRoot
from foresail.report.patches.helm import TARGET_KEYS
from foresail.report.patches.objects import HPA
from foresail.report.patches.patch import SIDES, quantities

Running = Sequence[tuple[Ref, Workload, Hpa | None]]
_Links = dict[TreePath, TreePath]
"""The value behind each field of an object."""


class UnrenderedRoot(ValuesRoot):
    """Its objects are the running ones, with the fields that its values are known to set.

    A block of `resources` sets a container's if the user says so, or if it is the only one with its sizes.
    """

    verified = False

    def __init__(
        self, original: Scratch, title: str, release: Release, running: Running, parent: Root | None = None
    ) -> None:
        super().__init__(original, title, release, parent)
        self._running = running

    def may_hold(self, ref: Ref) -> bool:
        return ref in self._members

    def accounts_for(self, key: ObjectKey) -> bool:
        return bool(self._linked[key][1])

    def ways(self, key: ObjectKey, changes: Changes) -> list[Way]:
        values = {}
        for path, value in changes.items():
            linked = (pair for pair in self._linked[key][1].items() if path[: len(pair[0])] == pair[0])
            if not (link := next(linked, None)):
                raise PlacingError(
                    f"the chart of {self.title} is not here to show which value sets {spell_path(path)}; "
                    "set edit.charts or edit.values_paths"
                )
            # The chart may have a default for what is removed.
            values[*link[1], *path[len(link[0]) :]] = None if value is REMOVED else value
        return self.ways_to_set(values)

    @cached_property
    def _members(self) -> dict[Ref, tuple[Workload, Hpa | None]]:
        """The running workloads that belong to the release, by Helm's marks or by their names."""
        name, members = self.release.name, {}
        in_name = re.compile(rf"(^|-){re.escape(name)}(-|$)")
        for ref, workload, hpa in self._running:
            marked = label(workload.annotations, "meta.helm.sh/release-name")
            marked = marked or label(workload.template.labels, "app.kubernetes.io/instance")
            # An operator marks its pods with the name of its own resource.
            named = in_name.search(ref.name if workload.owner or not marked else marked)
            if named and super().may_hold(ref):
                members[ref] = workload, hpa
        return members

    @cached_property
    def _linked(self) -> dict[ObjectKey, tuple[Any, _Links]]:
        values, linked = self.values(self.original), {}
        for ref, (workload, hpa) in self._members.items():
            tree: Any = {
                "kind": ref.kind,
                "metadata": {"name": ref.name, "namespace": self.release.namespace},
            }
            links: _Links = {}
            for container in workload.written:
                field = (*template_in(tree), "spec", "containers", Named(container.name), "resources")
                tree = put(tree, field, {side: quantities(getattr(container, side)) for side in SIDES})
                if block := self.stated_path(ref, container.name) or _only_block(values, container):
                    links[field] = block
            linked[ObjectKey(ref.kind, self.release.namespace, ref.name)] = tree, links
            if hpa and hpa.patchable and links:
                document = put(hpa.document, ("metadata",), tree["metadata"] | {"name": hpa.name})
                near = next(iter(links.values()))[:-1]
                linked[ObjectKey(HPA, self.release.namespace, hpa.name)] = (
                    document | {"kind": HPA},
                    dict(_hpa_links(hpa, values, near)),
                )
        return linked

    def _render(self, scratch: Scratch) -> Iterable[Any]:
        values = self.values(scratch)
        for tree, links in self._linked.values():
            for field, source in links.items():
                leaves = (pair for pair in walk(at(values, *source)) if not isinstance(pair[1], dict))
                tree = changed(tree, {(*field, *leaf): value for leaf, value in leaves if leaf or value})
            yield tree


def _only_block(values: Any, container: Container) -> TreePath | None:
    blocks = [
        path
        for path, block in walk(values)
        if path and str(path[-1]).lower().endswith("resources") and _has_sizes_of(block, container)
    ]
    return blocks[0] if len(blocks) == 1 else None


def _has_sizes_of(block: Any, container: Container) -> bool:
    stated = [(side, *pair) for side in SIDES for pair in keys_at(block, side).items()]
    return any(text for _, _, text in stated) and all(
        same_amount(amount_of(text), getattr(container, side).get(resource))
        for side, resource, text in stated
    )


def _hpa_links(hpa: Hpa, values: Any, near: TreePath) -> Iterator[tuple[TreePath, TreePath]]:
    """Link an HPA's fields to the usual keys beside the workload's `resources`, where the values agree."""
    usual: dict[TreePath, tuple[str, ...]] = {("spec", "minReplicas"): ("minReplicas",)}
    for place, metric in enumerate(hpa.metrics):
        if metric.type == "Resource" and metric.name in TARGET_KEYS:
            key = TARGET_KEYS[metric.name]
            field = ("spec", "metrics", place, "resource", "target", "averageUtilization")
            usual[field] = key, key.removesuffix("UtilizationPercentage"), metric.name
    for field, names in usual.items():
        sources = [(*near, section, name) for section in ("autoscaling", "hpa") for name in names]
        present = at(hpa.document, *field)
        equal = [source for source in sources if present and str(at(values, *source)) == str(present)]
        if len(equal) == 1:
            yield field, equal[0]
