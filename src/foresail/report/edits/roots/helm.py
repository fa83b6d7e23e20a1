"""Helm releases. Which value sets a field is found by rendering the chart with a mark in every likely one."""

import json
import re
import shutil
import tarfile
import tempfile
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from pathlib import Path
from typing import Any, NamedTuple

from foresail.files.trees import (
    REMOVED,
    Changes,
    Named,
    TreePath,
    at,
    changed,
    differences,
    holds,
    inside,
    items_at,
    keys_at,
    merged,
    parse_path,
    put,
    spell_path,
    text_at,
    walk,
)
from foresail.model.pods import Ref
from foresail.report.edits.checkout import Scratch
from foresail.report.edits.roots import (
    Holder,
    InFile,
    ObjectKey,
    Objects,
    PlacingError,
    Root,
    Way,
    containers_in,
    in_file,
    in_namespace,
    key_of,
    keyed,
    run,
    same_namespace,
    ways_in,
)

ANY_RELEASE = "zzrelease"
"""Stands for the name of a release, or for its namespace, where the files do not give it."""
CHART, DEFAULTS = "Chart.yaml", "values.yaml"
_BLOCKS: Mapping[str, TreePath] = {
    "resources": ("requests", "cpu"),
    "annotations": ("foresail.dev/mark",),
    "behavior": ("scaleDown", "stabilizationWindowSeconds"),
}
"""The fields that charts copy whole from a value, and where within each a mark goes."""
_LIKELY = re.compile(r"cpu|mem|storage|request|limit|replica|target|utiliz|average|window|min|count", re.I)
_FIRST_MARK = 7001


@dataclass(frozen=True)
class ValuesLayer:
    """A values file, inline values, or Argo CD's list of parameters."""

    holder: Holder
    path: TreePath = ()
    parameters: bool = False

    def values(self, scratch: Scratch) -> Any:
        tree = self.holder.tree(scratch)
        if not self.parameters:
            return keys_at(tree, *self.path)
        entries = items_at(tree, *self.path)
        return changed({}, {parse_path(text_at(entry, "name")): _typed(entry) for entry in entries})

    def spot(self, path: TreePath, value: Any) -> tuple[Holder, TreePath, Any]:
        if self.parameters:
            text = "null" if value is None or value is REMOVED else str(value)
            return self.holder, (*self.path, Named(spell_path(path)), "value"), text
        return self.holder, (*self.path, *path), value


class Release(NamedTuple):
    name: str
    namespace: str
    layers: Sequence[ValuesLayer]
    """The weakest first, without the chart's own values."""
    stated: Mapping[str, Mapping[str, str]]
    """The setting `edit.values_paths`."""


class ValuesRoot(Root):
    """A release, whose objects change by way of its values."""

    def __init__(self, original: Scratch, title: str, release: Release, parent: Root | None = None) -> None:
        super().__init__(original, title, parent)
        self.release, self.layers = release, list(release.layers)
        self.carriers = [layer.holder for layer in self.layers]
        self.inputs = [*{holder.file for holder in self.carriers if isinstance(holder, InFile)}]

    def may_hold(self, ref: Ref) -> bool:
        return same_namespace(self.release.namespace, ref.namespace)

    def state(self, scratch: Scratch) -> Hashable:
        return super().state(scratch), repr(self.values(scratch))

    def values(self, scratch: Scratch) -> Any:
        return reduce(merged, (layer.values(scratch) for layer in self.release.layers), {})

    def stated_path(self, ref: Ref, container: str) -> TreePath | None:
        paths = self.release.stated.get(str(ref)) or self.release.stated.get(ref.name, {})
        return parse_path(paths[container]) if container in paths else None

    def ways_to_set(self, changes: Changes) -> list[Way]:
        """Set each value in the last layer that has it, or if others share that, in the release's own."""
        trees = [(layer, layer.values(self.original)) for layer in self.layers]
        # The chart's own values may be someone else's, or serve releases that are not in this repository.
        own = [layer for layer in self.release.layers or self.layers if layer.holder.own]
        spots = []
        for path, value in changes.items():
            setting = [layer for layer, tree in trees if holds(tree, path)]
            stronger = self.layers[self.layers.index(setting[-1]) :] if setting else self.layers
            usable = [
                layer for layer in stronger if layer in own and (layer in setting or not layer.parameters)
            ]
            # Inline values are begun only where nothing that exists can take the change.
            begun = [layer for layer, tree in trees if layer in usable and (tree or not layer.path)]
            if not usable:
                return []
            layer = usable[0] if usable[0] in setting else (begun or usable)[-1]
            spots.append(layer.spot(path, None if value is REMOVED and setting != [layer] else value))
        return ways_in(spots)


class HelmRoot(ValuesRoot):
    """A release whose chart is at hand."""

    def __init__(
        self, original: Scratch, title: str, release: Release, chart: Path, parent: Root | None = None
    ) -> None:
        super().__init__(original, title, release, parent)
        self.chart, self.guessed = chart, release.name == ANY_RELEASE
        self._marked: dict[str, Objects] = {}
        charts = (chart, *local_dependencies(original, chart).values())
        defaults = [file for folder in charts if (file := self.checkout.find(folder, DEFAULTS))]
        self.inputs = [*{*self.inputs, *defaults}]
        if own := self.checkout.find(chart, DEFAULTS):
            self.layers = [*dict.fromkeys([ValuesLayer(in_file(self.checkout, own)), *self.layers])]

    def named(self, ref: Ref) -> list[ObjectKey]:
        if not self.guessed:
            return super().named(ref)
        keys = [
            key
            for key, pattern in self._patterns.get(ref.kind, ())
            if same_namespace(key.namespace, ref.namespace) and pattern.fullmatch(ref.name)
        ]
        # Of RELEASE and RELEASE-worker, the second is the closer match.
        return [max(keys, key=lambda key: len(key.name))] if keys else []

    def container(self, key: ObjectKey, name: str) -> TreePath | None:
        paths = [
            path for path in containers_in(self.before[key]) if self._pattern(path[-1].name).fullmatch(name)
        ]
        return super().container(key, name) or max(paths, key=lambda path: len(path[-1].name), default=None)

    def noise(self) -> set[TreePath]:
        """Charts draw passwords and certificates at random."""
        return set(differences(self.before, keyed(self._render(self.original))))

    def ways(self, key: ObjectKey, changes: Changes) -> list[Way]:
        tree, direct, whole = self.before[key], dict[TreePath, Any](), dict[TreePath, Any]()
        for path, value in changes.items():
            depth = next((depth for depth in range(len(path), 0, -1) if path[depth - 1] in _BLOCKS), 0)
            if depth and (block := self._block(key, path[:depth])):
                direct[*block, *path[depth:]] = value
                # A chart may use a preset or a default only while the block is empty.
                if path[depth - 1] == "resources":
                    leaves = (pair for pair in walk(at(tree, *path[:depth])) if _is_leaf(pair[1]))
                    whole |= {(*block, *leaf): present for leaf, present in leaves}
            else:
                direct[self._single(key, path)] = value
        return self.ways_to_set(direct) + (self.ways_to_set(whole | direct) if whole else [])

    def _block(self, key: ObjectKey, field: TreePath) -> TreePath | None:
        """Find the value that the chart copies to a field such as a container's `resources`."""
        if isinstance(container := field[-2], Named):
            for name in self.release.stated:
                ref = Ref(key.kind, *name.rpartition("/")[::2])
                if key in self.named(ref) and (stated := self.stated_path(ref, container.name)):
                    return stated
        word, within = field[-1], _BLOCKS[field[-1]]
        values = {path: value for path, value in walk(self._all_values) if path}
        blocks = [
            path
            for path, value in ({(word,): None} | values).items()
            if str(path[-1]).lower().endswith(word) and isinstance(value, dict | None)
        ]
        if word == "behavior":  # charts often show it only in a comment
            blocks += [(*path[:-1], word) for path in values if str(path[-1]).startswith("maxReplica")]
        present = at(self.before[key], *field)
        if len(blocks) == 1 and present and values.get(blocks[0]) == present:
            return blocks[0]  # the trial will show whether it is the one
        unit = "m" if word != "behavior" else ""
        found = self._trace({(*block, *within): unit for block in blocks}, key, (*field, *within))
        return found[: -len(within)] if found else None

    def _single(self, key: ObjectKey, field: TreePath) -> TreePath:
        """Find the one value that sets a field."""
        present = at(self.before[key], *field)
        leaves = [(path, value) for path, value in walk(self._all_values) if _is_leaf(value)]
        likely = [(path, str(value)) for path, value in leaves if _LIKELY.search(spell_path(path[-2:]))]
        equal = {path: text.lstrip("0123456789.") for path, text in likely if text == str(present)}
        # Of a single one, the trial will show whether it does.
        if found := next(iter(equal)) if len(equal) == 1 else self._trace(equal, key, field):
            return found
        raise PlacingError(f"no value of {self.title} was found to set {spell_path(field)}")

    def _trace(self, units: Mapping[TreePath, str], key: ObjectKey, field: TreePath) -> TreePath | None:
        """Give each of these values a number of its own, and return the one that arrives in a field."""
        marks = {
            path: f"{number}{unit}" if unit else number
            for number, (path, unit) in enumerate(units.items(), _FIRST_MARK)
        }
        # A list is replaced whole, so it must be given whole.
        values = self.values(self.original)
        for path in marks:
            if depth := next((depth for depth, step in enumerate(path) if isinstance(step, int)), 0):
                values = put(values, path[:depth], at(self._all_values, *path[:depth]))
        with self._lock:
            if marks and repr(marks) not in self._marked:
                try:
                    self._marked[repr(marks)] = keyed(self._template(self.original, changed(values, marks)))
                except PlacingError:
                    self._marked[repr(marks)] = {}
        arrived = text_at(self._marked.get(repr(marks)), key, *field)
        return next((path for path, mark in marks.items() if str(mark) == arrived), None)

    @cached_property
    def _all_values(self) -> Any:
        return merged(chart_values(self.original, self.chart), self.values(self.original))

    @cached_property
    def _patterns(self) -> dict[str, list[tuple[ObjectKey, re.Pattern[str]]]]:
        patterns: dict[str, list[tuple[ObjectKey, re.Pattern[str]]]] = {}
        for key in self.before:
            patterns.setdefault(key.kind, []).append((key, self._pattern(key.name)))
        return patterns

    def _pattern(self, name: str) -> re.Pattern[str]:
        """Match a name under any release. By convention, a chart's name is not repeated after it."""
        chart = re.escape(text_at(_files_of(self.original, self.chart).get(CHART), "name"))
        pattern = re.escape(name).replace(f"{ANY_RELEASE}\\-{chart}", f".*{chart}.*")
        return re.compile(pattern.replace(ANY_RELEASE, ".+"))

    def _render(self, scratch: Scratch) -> Iterable[Any]:
        return self._template(scratch, self.values(scratch), check_schema=True)

    def _template(self, scratch: Scratch, values: Any, *, check_schema: bool = False) -> Iterator[Any]:
        namespace = self.release.namespace
        with tempfile.TemporaryDirectory(dir=scratch.folder.parent) as folder:
            _assemble(scratch, self.chart, chart := Path(folder, "chart"))
            for schema in chart.rglob("values.schema.json"):
                # Marks may break a schema's bounds, and Helm would download one that it refers to.
                if not check_schema or re.search(rb'"\$ref"\s*:\s*"https?:', schema.read_bytes()):
                    schema.unlink()
            command = ["helm", "template", "--skip-tests", f"--namespace={namespace or ANY_RELEASE}"]
            command += ["--values=-", "--", self.release.name, str(chart)]
            documents = run(command, self.title, json.dumps(values))
        for tree in in_namespace(documents, namespace):
            unknown = key_of(tree).namespace == ANY_RELEASE
            yield put(tree, ("metadata", "namespace"), REMOVED) if unknown else tree


def local_dependencies(original: Scratch, chart: Path) -> dict[str, Path]:
    """Find the subcharts that `helm dependency build` would copy from elsewhere in the repository."""
    found = {}
    for dependency in _dependencies(original, chart):
        name, source = text_at(dependency, "name"), text_at(dependency, "repository")
        folder = source.startswith("file://") and original.checkout.find(
            chart, source.removeprefix("file://")
        )
        if folder and re.fullmatch(r"\w[\w.-]*", name) and not _vendored(chart, name):
            found[name] = folder
    return found


def is_complete(original: Scratch, chart: Path) -> bool:
    """Say whether a chart renders without a download."""
    names = {text_at(dependency, "name") for dependency in _dependencies(original, chart)}
    return all(_vendored(chart, name) for name in names - local_dependencies(original, chart).keys())


def chart_values(original: Scratch, chart: Path) -> Any:
    """Return a chart's default values, with those of its subcharts under their names."""
    files, values = _files_of(original, chart), dict[str, Any]()
    subcharts = local_dependencies(original, chart)
    for path in sorted(chart.glob("charts/*")):
        if not path.is_symlink() or original.checkout.find(path.parent, path.name):
            subcharts[text_at(_files_of(original, path).get(CHART), "name")] = path
    aliases = [(at(entry, "name"), at(entry, "alias")) for entry in _dependencies(original, chart)]
    for name, alias in aliases or [(name, None) for name in subcharts]:
        if name in subcharts:
            values[alias or name] = keys_at(_files_of(original, subcharts[name]).get(DEFAULTS))
    return merged(values, keys_at(files.get(DEFAULTS)))


def _dependencies(original: Scratch, chart: Path) -> list[Any]:
    return items_at(_files_of(original, chart).get(CHART), "dependencies") if chart.is_dir() else []


def _vendored(chart: Path, name: str) -> bool:
    held = (path.name for path in chart.glob("charts/*"))
    return any(re.fullmatch(rf"{re.escape(name)}(-v?\d.*\.tgz)?", each) for each in held)


def _files_of(original: Scratch, chart: Path) -> dict[str, Any]:
    """Parse the Chart.yaml and values.yaml of a folder or an archive."""
    if chart.is_dir():
        files = (chart / name for name in (CHART, DEFAULTS))
        return {file.name: original.checkout.read(file).tree for file in files if _is_own(original, file)}
    try:
        with tarfile.open(chart) as archive:
            return {
                name: inside(file.read().decode(errors="replace"))
                for member in archive
                if (name := member.name.partition("/")[2]) in (CHART, DEFAULTS)
                and (file := archive.extractfile(member))
            }
    except (OSError, tarfile.TarError):
        return {}


def _is_own(original: Scratch, file: Path) -> bool:
    return file.is_file() and (not file.is_symlink() or file in original.checkout.links)


def _assemble(scratch: Scratch, chart: Path, copy: Path) -> None:
    """Put together a chart as `helm dependency build` would leave it."""
    if chart.is_file():
        shutil.copyfile(chart, copy)
        return
    for name, folder in {"": chart, **local_dependencies(scratch, chart)}.items():
        if folder.is_relative_to(scratch.checkout.top):
            scratch.provide([folder])
            folder = scratch.path(folder)
        shutil.copytree(folder, copy / "charts" / name if name else copy, ignore_dangling_symlinks=True)


def _is_leaf(value: Any) -> bool:
    return isinstance(value, str | int | float) and not isinstance(value, bool)


def _typed(parameter: Any) -> Any:
    """Read a parameter as `helm --set` does."""
    text = text_at(parameter, "value")
    if at(parameter, "forceString"):
        return text
    return (
        int(text)
        if text.isdecimal()
        else {"true": True, "false": False, "null": None}.get(text.lower(), text)
    )
