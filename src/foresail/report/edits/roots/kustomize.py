"""Plain manifests and Kustomize overlays, which Argo CD or Flux may deploy."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from foresail.files.splicing import block_text
from foresail.files.trees import (
    APPEND,
    INSIDE,
    REMOVED,
    Changes,
    Named,
    TreePath,
    at,
    depth_in,
    holds,
    items_at,
    keys_at,
    place_in,
    put,
    text_at,
    walk,
)
from foresail.model.pods import Ref
from foresail.report.edits.checkout import Checkout, Scratch
from foresail.report.edits.roots import (
    Holder,
    InFile,
    InObject,
    ObjectKey,
    PlacingError,
    Root,
    Way,
    in_file,
    in_namespace,
    is_definition,
    key_of,
    run,
    same_namespace,
    unlisted,
    ways_in,
)
from foresail.report.patches.objects import API_VERSIONS

NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_RESOURCES = ("resources", "bases")
_LOADED = (
    *("components", "crds", "configurations", "generators", "transformers", "validators", "openapi"),
    *("patches", "patchesStrategicMerge", "patchesJson6902", "replacements"),
    *("configMapGenerator", "secretGenerator"),
)
"""The other keys under which a kustomization names files."""
_REMOTE = re.compile(r"([\w.-]+=)?(\w+://|git@|git::|github\.com[/:])\S+")
_OPTIONS = ("patches", "components", "images", "replicas", "namePrefix", "nameSuffix")
"""What Argo CD and Flux pass on to Kustomize under the same names."""


def kustomization_in(checkout: Checkout, folder: Path) -> Path | None:
    return next(filter(None, (checkout.find(folder, name) for name in NAMES)), None)


class Deployer(NamedTuple):
    """The Application or Flux Kustomization that deploys a folder."""

    holder: InObject
    options: TreePath
    """Where it keeps its own patches."""
    folder: Path
    namespace: str
    overrides_namespace: bool
    takes_patches: bool


@dataclass(frozen=True)
class _Part:
    """A resource, or something that changes one."""

    style: Literal["resource", "merge", "json", "replicas"]
    holder: Holder
    path: TreePath
    tree: Any
    target: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class _Overlay:
    holder: Holder
    path: TreePath
    patches: Sequence[_Part]
    """In the order in which Kustomize applies them."""
    takes_patches: bool = True


@dataclass(frozen=True)
class _Lineage:
    """A resource, and the overlays that it passes through, the innermost first."""

    resource: _Part
    namespace: str
    names: tuple[str, ...]
    overlays: tuple[_Overlay, ...] = ()


class KustomizeRoot(Root):
    """Files and kustomizations that are deployed together."""

    def __init__(
        self, original: Scratch, title: str, entries: Sequence[Path], deployer: Deployer | None = None
    ) -> None:
        super().__init__(original, title, deployer.holder.root if deployer else None)
        self._entries, self._deployer = entries, deployer
        self._needed: set[Path] = set()
        self._trimmed: dict[Path, Path] = {}
        """The kustomizations that name what would be downloaded, and their folders."""
        self._obstacle = ""
        lineages = [lineage for entry in entries for lineage in self._load(entry, ())]
        if deployer:
            self.carriers = [deployer.holder]
            spec, (holder, path, folder, *_) = self._options(original), deployer
            lineages = self._through(lineages, holder, path, spec, folder, (), takes=deployer.takes_patches)
        self._lineages: dict[tuple[str, str], list[_Lineage]] = {}
        for lineage in lineages:
            self._lineages.setdefault((lineage.resource.tree["kind"], lineage.names[-1]), []).append(lineage)

    @cached_property
    def kinds(self) -> set[str]:
        return {kind for kind, _ in self._lineages}

    @property
    def names(self) -> Iterable[tuple[str, str]]:
        """The kind and name of each object, as far as they can be told without rendering."""
        return self._lineages

    def may_hold(self, ref: Ref) -> bool:
        return bool(self._lineages_of(ref.kind, ref.namespace, ref.name))

    def state(self, scratch: Scratch) -> Hashable:
        return super().state(scratch), repr(self._options(scratch))

    def ways(self, key: ObjectKey, changes: Changes) -> list[Way]:
        """Change each value where it is set. What is set in a shared file gets a patch in the overlay."""
        if not (lineages := self._lineages_of(*key[:3])):
            return []
        lineage, tree = lineages[min(key.repeat, len(lineages) - 1)], self.before[key]
        patches = (part for overlay in lineage.overlays for part in overlay.patches)
        parts = [lineage.resource, *(part for part in patches if _applies(part, lineage, tree))]
        spots = {path: _spot(parts, lineage.names, tree, path, value) for path, value in changes.items()}
        placed = [spot for spot in spots.values() if spot]
        rest = {path: value for path, value in changes.items() if not spots[path]}
        homes = [overlay for overlay in lineage.overlays if overlay.takes_patches and overlay.holder.own]

        def patch(home: _Overlay, some: Changes) -> tuple[Holder, TreePath, Any]:
            return home.holder, (*home.path, "patches", APPEND), _patch(tree, lineage.names[0], some)

        plans = [[*placed, patch(home, rest)] for home in homes[:1]] if rest else [placed]
        plans += [[patch(home, changes)] for home in homes if placed or home is not homes[0]]
        return [way for plan in plans for way in ways_in(plan)]

    def _lineages_of(self, kind: str, namespace: str, name: str) -> list[_Lineage]:
        named = self._lineages.get((kind, name), ())
        return [lineage for lineage in named if same_namespace(lineage.namespace, namespace)]

    def _options(self, scratch: Scratch) -> dict[str, Any]:
        """Return the kustomization that its deployer lays over it."""
        if not (deployer := self._deployer):
            return {}
        stated = keys_at(deployer.holder.tree(scratch), *deployer.options)
        options = {key: stated[key] for key in _OPTIONS if stated.get(key)}
        return options | ({"namespace": deployer.namespace} if deployer.overrides_namespace else {})

    def _load(self, entry: Path, above: tuple[Path, ...]) -> list[_Lineage]:
        if not entry.is_dir():
            resources = self._parts_in(entry, "resource")
            parts = (
                replace(part, path=at, tree=tree) for part in resources for at, tree in unlisted(part.tree)
            )
            return [_Lineage(part, key_of(part.tree).namespace, (key_of(part.tree).name,)) for part in parts]
        return self._enter([], entry, above)

    def _enter(self, lineages: list[_Lineage], folder: Path, above: tuple[Path, ...]) -> list[_Lineage]:
        """Pass resources through a folder's kustomization or component, which adds its own."""
        if folder in above or not (file := kustomization_in(self.checkout, folder)):
            return lineages
        self.inputs.append(file)
        self._needed.add(file)
        holder = in_file(self.checkout, file)
        spec = keys_at(holder.tree(self.original))
        names = [name for key in _RESOURCES for name in items_at(spec, key)]
        if spec.get("helmCharts") or any(self._is_remote(folder, name) for name in names):
            self._trimmed[file] = folder
        for entry in filter(None, (self.checkout.find(folder, name) for name in names)):
            lineages = [*lineages, *self._load(entry, (*above, folder))]
        return self._through(lineages, holder, (), spec, folder, (*above, folder))

    def _through(
        self,
        lineages: list[_Lineage],
        holder: Holder,
        path: TreePath,
        spec: Mapping[str, Any],
        folder: Path,
        above: tuple[Path, ...],
        *,
        takes: bool = True,
    ) -> list[_Lineage]:
        self._note_files(spec, folder)
        for component in filter(
            None, (self.checkout.find(folder, name) for name in items_at(spec, "components"))
        ):
            lineages = self._enter(lineages, component, above)
        overlay = _Overlay(holder, path, list(self._patches(holder, path, spec, folder)), takes)
        prefix, suffix, namespace = (text_at(spec, key) for key in ("namePrefix", "nameSuffix", "namespace"))
        return [
            _Lineage(
                lineage.resource,
                "" if "${" in namespace else namespace or lineage.namespace,
                (*lineage.names, f"{prefix}{lineage.names[-1]}{suffix}"),
                (*lineage.overlays, overlay),
            )
            for lineage in lineages
        ]

    def _note_files(self, spec: Mapping[str, Any], folder: Path) -> None:
        for key in _LOADED:
            for path, name in walk(spec.get(key)):
                if isinstance(name, str) and "literals" not in path and "target" not in path:
                    if self._is_remote(folder, name):
                        self._obstacle = f"{self.title} has {key} that would be downloaded"
                    if name and (found := self.checkout.find(folder, name.rpartition("=")[2])):
                        self._needed.add(found)

    def _is_remote(self, folder: Path, name: object) -> bool:
        return bool(_REMOTE.fullmatch(str(name))) and not self.checkout.find(folder, name)

    def _patches(self, holder: Holder, path: TreePath, spec: Any, folder: Path) -> Iterator[_Part]:
        for key in ("patchesStrategicMerge", "patches", "patchesJson6902"):
            for place, entry in enumerate(items_at(spec, key)):
                inline = (key, place, INSIDE) if isinstance(entry, str) else (key, place, "patch", INSIDE)
                file = self.checkout.find(folder, entry if isinstance(entry, str) else at(entry, "path"))
                parts = [_Part("merge", holder, (*path, *inline), at(spec, *inline))]
                for part in self._parts_in(file, "merge") if file and file.is_file() else parts:
                    style: Literal["json", "merge"] = "json" if isinstance(part.tree, list) else "merge"
                    yield replace(part, style=style, target=keys_at(entry, "target"))
        for place, entry in enumerate(items_at(spec, "replicas")):
            yield _Part(
                "replicas", holder, (*path, "replicas", place), entry, {"name": text_at(entry, "name")}
            )

    def _parts_in(self, file: Path, style: Literal["resource", "merge"]) -> list[_Part]:
        self.inputs.append(file)
        self._needed.add(file)
        documents = (
            pair for pair in enumerate(self.checkout.read(file).documents) if not is_definition(pair[1])
        )
        return [_Part(style, InFile(self.checkout, file, place), (), each.tree) for place, each in documents]

    def _render(self, scratch: Scratch) -> Iterable[Any]:
        options = self._options(scratch)
        if options or any(entry.is_dir() for entry in self._entries):
            documents = self._build(scratch, options)
        else:
            documents = [
                each.tree
                for file in self._entries
                for each in scratch.read(file).documents
                if not is_definition(each)
            ]
        return in_namespace(documents, self._deployer.namespace) if self._deployer else documents

    def _build(self, scratch: Scratch, options: dict[str, Any]) -> list[Any]:
        if self._obstacle:
            raise PlacingError(self._obstacle)
        scratch.provide(self._needed)
        for file, folder in self._trimmed.items():
            # The user's own objects render as well without other people's.
            spec = {key: value for key, value in scratch.read(file).tree.items() if key != "helmCharts"}
            for key in spec.keys() & _RESOURCES:
                spec[key] = [name for name in items_at(spec, key) if not self._is_remote(folder, name)]
            scratch.overwrite(file, json.dumps(spec))
        program = ["kubectl", "kustomize"] if _only_kubectl() else ["kustomize", "build"]
        command = [*program, "--load-restrictor=LoadRestrictionsNone"]
        if not options and len(self._entries) == 1:
            return run([*command, str(scratch.path(self._entries[0]))], self.title)
        assert self._deployer
        with tempfile.TemporaryDirectory(dir=scratch.folder.parent) as wrapper:
            components = (self._deployer.folder / str(name) for name in options.get("components", ()))
            spec = options | {
                key: [os.path.relpath(scratch.path(path), wrapper) for path in paths]
                for key, paths in (("resources", self._entries), ("components", components))
            }
            # Argo CD spells images as text, and they change no size.
            spec["images"] = [image for image in spec.get("images", ()) if isinstance(image, dict)]
            Path(wrapper, NAMES[0]).write_text(json.dumps(spec))
            return run([*command, wrapper], self.title)


def _only_kubectl() -> bool:
    return not shutil.which("kustomize") and bool(shutil.which("kubectl"))


def _applies(part: _Part, lineage: _Lineage, tree: Any) -> bool:
    target = part.target or {"kind": at(part.tree, "kind"), "name": at(part.tree, "metadata", "name")}
    for term in filter(None, text_at(target, "labelSelector").split(",")):
        key, equals, value = term.partition("=")
        if equals and key[-1:] != "!" and at(tree, "metadata", "labels", key.strip()) != value.strip("= "):
            return False
    try:
        return bool(re.fullmatch(text_at(target, "kind") or ".*", tree["kind"])) and any(
            re.fullmatch(text_at(target, "name") or ".*", name) for name in lineage.names
        )
    except re.error:
        return False


def _spot(
    parts: Sequence[_Part], names: Sequence[str], tree: Any, path: TreePath, value: Any
) -> tuple[Holder, TreePath, Any] | None:
    """Find where to write a value: in the last part that sets it, or else in a later patch of one's own."""
    later = None
    for part in reversed(parts):
        merging = part.style == "merge"
        written = None if value is REMOVED and merging and not _in_replaced_list(tree, path) else value
        if (setting := _setting(part, tree, path)) is not None:
            return (part.holder, (*part.path, *setting), written) if part.holder.own else later
        # A patch that names no object may serve several.
        named = part.target.get("name") or at(part.tree, "metadata", "name") in names
        if merging and named and part.tree and part.holder.own and not _in_replaced_list(tree, path):
            later = later or (part.holder, (*part.path, *path), written)
    return later


def _setting(part: _Part, tree: Any, path: TreePath) -> TreePath | None:
    """Return the path within a part at which it decides a field, if it does."""
    if part.style == "replicas":
        return ("count",) if path == ("spec", "replicas") else None
    if part.style == "json":
        steps = [str(step) for step in _by_place(tree, path)]
        for place, operation in reversed([*enumerate(part.tree)]):
            pointer = [step.replace("~1", "/") for step in text_at(operation, "path").split("/")[1:]]
            if at(operation, "op") in ("add", "replace") and pointer == steps[: len(pointer)]:
                return (place, "value", *path[len(pointer) :])
        return None
    replaced = _in_replaced_list(tree, path)
    return path if part.style == "resource" or holds(part.tree, replaced or path) else None


def _in_replaced_list(tree: Any, path: TreePath) -> TreePath:
    """Return the path of any list or text around a field that a merge would replace whole."""
    for depth, step in enumerate(path):
        if not (isinstance(step, str) or (isinstance(step, Named) and tree["kind"] in API_VERSIONS)):
            return path[:depth]
    return ()


def _by_place(tree: Any, path: TreePath) -> TreePath:
    """Spell a path with each item's place, as a JSON patch does. A new item comes at `-`."""
    places = (
        place_in(items_at(tree, *path[:depth]), step) if step is APPEND or isinstance(step, Named) else step
        for depth, step in enumerate(path)
    )
    return tuple("-" if place is None else place for place in places)


def _patch(tree: Any, name: str, changes: Changes) -> dict[str, Any]:
    """Build an entry for `patches`: a merge where that is safe, and otherwise a JSON patch."""
    body: Any = {"apiVersion": tree.get("apiVersion"), "kind": tree["kind"], "metadata": {"name": name}}
    if any(_in_replaced_list(tree, path) for path in changes):
        body = list(_operations(tree, changes))
    else:
        for path, value in changes.items():
            body = put(_with_earlier_items(body, tree, path), path, None if value is REMOVED else value)
    target = {"kind": tree["kind"], "name": name.replace(".", "[.]")}
    return {"target": target, "patch": block_text(body)}


def _with_earlier_items(body: Any, tree: Any, path: TreePath) -> Any:
    """Name the containers before the changed one, since Kustomize moves patched ones to the front."""
    for depth in (depth for depth, step in enumerate(path) if isinstance(step, Named)):
        items = items_at(tree, *path[:depth])
        for item in items[: place_in(items, path[depth])]:
            body = put(body, (*path[:depth], Named(item["name"]), "name"), item["name"])
    return body


def _operations(tree: Any, changes: Changes) -> Iterator[dict[str, Any]]:
    """Yield a JSON patch. It finds an item by its place, so it first tests that the item is still there."""
    tested: set[TreePath] = set()
    for path, value in changes.items():
        new = put(tree, path, value)
        if INSIDE in path:
            path = path[: path.index(INSIDE)]
            new = put(new, path, block_text(at(new, *path)))
        there = path[: depth_in(tree, path) + 1]
        for depth, step in enumerate(there[:-1]):
            item = there[: depth + 1]
            source = text_at(tree, *item, "type")
            name = (
                (*item, "name")
                if isinstance(step, Named)
                else (*item, source[:1].lower() + source[1:], "name")
            )
            if not isinstance(step, str) and name not in tested and at(tree, *name):
                tested.add(name)
                yield {"op": "test", "path": _pointer(tree, name), "value": at(tree, *name)}
        if value is REMOVED:
            yield {"op": "remove", "path": _pointer(tree, path)}
        else:
            added = value if there[-1] is APPEND else at(new, *there)
            yield {"op": "add", "path": _pointer(tree, there), "value": added}
        tree = new


def _pointer(tree: Any, path: TreePath) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in _by_place(tree, path))
