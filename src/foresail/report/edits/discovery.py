"""Finding everything that a repository deploys, and so which files are shared."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from foresail.config.editing import EditSettings
from foresail.files.splicing import YamlText
from foresail.files.trees import at, keys_at, text_at
from foresail.inventory.swarm.compose import is_stack
from foresail.model.errors import InputError
from foresail.model.wording import some
from foresail.report.edits.checkout import SUFFIXES, Checkout, Scratch
from foresail.report.edits.deployers import GROUPS, Deployers
from foresail.report.edits.roots import InObject, PlacingError, Root, in_file, is_definition
from foresail.report.edits.roots.helm import (
    ANY_RELEASE,
    CHART,
    DEFAULTS,
    ValuesLayer,
    chart_values,
    is_complete,
    local_dependencies,
)
from foresail.report.edits.roots.kustomize import NAMES, KustomizeRoot
from foresail.report.edits.roots.stack import StackRoot
from foresail.report.edits.roots.unrendered import Running
from foresail.report.edits.words import environments_in, words_in

_COMMON = {"base", "common", "default", "defaults", "global", "shared"}
"""The words by which a values file says that it goes under others."""
_NOT_DEPLOYED = {"templates", "crds", "ci", "tests", "examples", "charts"}
"""A chart's subfolders that hold no values of a release."""


def kubernetes_roots(
    original: Scratch, settings: EditSettings, running: Running
) -> tuple[list[Root], list[str]]:
    """Return the roots, and why any may have been missed."""
    checkout, problems = original.checkout, list[str]()
    charts = [file.parent for file in checkout.files if file.name == CHART]
    deployers = Deployers(original, settings, running, _charts_by_name(checkout, charts, settings))
    loose = _loose_files(checkout, charts)
    folders = [path.parent for path in (*checkout.files, *checkout.links) if path.name in NAMES]
    overlays = [KustomizeRoot(original, checkout.title(folder), [folder]) for folder in folders]
    included = {file for overlay in overlays for file in overlay.inputs[1:]}
    # An environment that another beside it builds on, as prod-eu may on prod, is deployed itself too.
    extended = {
        file
        for overlay in overlays
        for file in overlay.inputs[1:]
        if file.parent.parent == overlay.inputs[0].parent.parent and environments_in(file.parent.name)
    }
    tops = [
        overlay
        for overlay in overlays
        if overlay.inputs
        and (overlay.inputs[0] not in included or overlay.inputs[0] in extended)
        and at(checkout.read(overlay.inputs[0]).tree, "kind") != "Component"
    ]
    plain = [file for file in loose if file not in included and file.name not in NAMES]
    tops += [root for file in plain if (root := KustomizeRoot(original, checkout.title(file), [file])).kinds]
    families = {top: list(_descendants(top, deployers, problems)) for top in tops}
    # What a deployer deploys is no root by itself.
    deployed = {file for family in families.values() for root in family for file in root.inputs}
    roots = [root for top in tops if top.inputs[0] not in deployed for root in (top, *families[top])]
    roots += _stated_releases(deployers)
    used = {file for root in roots for file in root.inputs}
    roots += _guessed_releases(deployers, charts, [file for file in plain if file not in used], used)
    checkout.uses.update(file for root in roots for file in root.inputs)
    # Each link to a file that nothing names may be another environment's.
    linked = (file for real in checkout.links.values() for file in checkout.below(real))
    checkout.uses.update(file for file in linked if file not in included and file not in deployed)
    if broken := [checkout.title(file) for file in plain if _is_broken(checkout.read(file))]:
        problems.append(f"{some(broken)} cannot be read as YAML")
    return roots, list(dict.fromkeys(problems))


def stack_roots(original: Scratch) -> list[Root]:
    """Return a root for each stack file, and for each override laid over the stack beside or above it."""
    checkout = original.checkout
    trees = {file: keys_at(checkout.read(file).tree) for file in _loose_files(checkout, [])}
    services = {
        file: keys_at(tree, "services") for file, tree in trees.items() if is_stack(tree, named=False)
    }

    def is_whole(file: Path) -> bool:
        defined = all(
            keys_at(each).keys() & {"image", "build", "extends"} for each in services[file].values()
        )
        return defined and ".override." not in file.name

    stacks = {file: [file] for file in services if is_whole(file)}
    for file in services.keys() - stacks.keys():
        near = (base for base in services if is_whole(base) and file.is_relative_to(base.parent))
        shared = [base for base in near if services[base].keys() & services[file].keys()]
        if shared:
            base = max(shared, key=lambda base: (len(base.parts), file.name.startswith(base.stem), base))
            stacks[file] = [base, file]
            if ".override." in file.name:
                stacks.pop(base, None)
    roots: list[Root] = [StackRoot(original, files) for _, files in sorted(stacks.items())]
    checkout.uses.update(file for root in roots for file in root.inputs)
    return roots


def _loose_files(checkout: Checkout, charts: Sequence[Path]) -> list[Path]:
    """List the YAML files that are no part of a chart."""
    folders = (chart / name for chart in charts for name in (*_NOT_DEPLOYED, CHART, DEFAULTS))
    parts = {file for folder in folders for file in checkout.below(folder)}
    files = (file for file in checkout.files if file.suffix in SUFFIXES and file not in parts)
    return [file for file in files if file.suffix != ".json" or '"kind"' in checkout.read(file).text]


def _is_broken(text: YamlText) -> bool:
    manifests = (each for each in text.documents if re.search("^kind", each.text, re.MULTILINE))
    return any(each.tree is None for each in manifests if not is_definition(each))


def _charts_by_name(checkout: Checkout, folders: Iterable[Path], settings: EditSettings) -> dict[str, Path]:
    named: dict[str, list[Path]] = {}
    for folder in folders:
        named.setdefault(text_at(checkout.read(folder / CHART).tree, "name"), []).append(folder)
    # A chart that wraps another often takes its name.
    charts = {
        name: found[0]
        for name, found in named.items()
        if len(found) == 1 and (found[0] / "templates").is_dir()
    }
    for name, path in settings.charts.items():
        charts[name] = (checkout.top / Path(path).expanduser()).resolve()
        if not (charts[name].is_file() or (charts[name] / CHART).is_file()):
            raise InputError(f"edit.charts.{name}: there is no chart at {charts[name]}. Correct the path.")
    return charts


def _descendants(root: Root, deployers: Deployers, problems: list[str]) -> Iterator[Root]:
    if not (isinstance(root, KustomizeRoot) and root.kinds & GROUPS.keys()):
        return
    try:
        keys = [key for key in root.before if key.kind in GROUPS]
    except PlacingError as error:
        problems.append(str(error))
        return
    for key in keys:
        for child in deployers.roots_of(InObject(root, key)):
            # Flux and Argo CD often deploy the folder that describes them.
            if not (isinstance(child, KustomizeRoot) and _holds_ancestor(child)):
                yield child
                yield from _descendants(child, deployers, problems)


def _holds_ancestor(child: KustomizeRoot) -> bool:
    ancestor = child.parent
    while ancestor and not set(ancestor.inputs[:1]) & set(child.inputs):
        ancestor = ancestor.parent
    return ancestor is not None


def _stated_releases(deployers: Deployers) -> Iterator[Root]:
    top = deployers.original.checkout.top
    for stated in deployers.settings.releases:
        layers, chart = deployers.files(top, stated.values), deployers.chart(stated.chart)
        if len(layers) < len(stated.values) or (stated.chart and not chart):
            raise InputError(
                f"edit.releases: {stated.name} names a chart or values file that is not in {top}. Correct it."
            )
        title = " ".join(["release", stated.name, *stated.values[-1:]])
        yield deployers.release(title, stated.name, stated.namespace, layers, chart)


def _guessed_releases(
    deployers: Deployers, charts: Sequence[Path], files: Sequence[Path], used: set[Path]
) -> Iterator[Root]:
    """Yield a release for each values file that nothing names, and for each chart that nothing uses."""
    original, checkout = deployers.original, deployers.original.checkout
    charts = [
        chart
        for chart in charts
        if at(checkout.read(chart / CHART).tree, "type") != "library" and chart.parent.parent not in charts
    ]
    keys = {chart: set(chart_values(original, chart)) for chart in charts}
    by_chart: dict[Path | None, list[Path]] = {chart: [] for chart in charts}
    for file in files:
        tree = keys_at(checkout.read(file).tree)
        if not tree.keys() & {"kind", "apiVersion"} and file.suffix != ".json":
            for chart in _charts_for(file, set(tree), keys, checkout):
                by_chart.setdefault(chart, []).append(file)
    subcharts = {folder for chart in charts for folder in local_dependencies(original, chart).values()}
    for chart, own in by_chart.items():
        common = [file for file in own if _is_common(file, own)]
        stacks = [
            [*(base for base in common if file.is_relative_to(base.parent)), file]
            for file in own
            if file not in common
        ]
        if chart and (common or not (chart / DEFAULTS in used or chart in subcharts)):
            stacks.append(common[:1])
        for stack in stacks:
            layers = [ValuesLayer(in_file(checkout, file)) for file in stack]
            title = checkout.title(stack[-1] if stack else chart or checkout.top)
            whole = chart and is_complete(original, chart)
            name = ANY_RELEASE if whole else chart.name if chart else _release_name(stack[-1])
            yield deployers.release(title, name, "", layers, chart)


def _charts_for(
    file: Path, keys: set[str], charts: dict[Path, set[str]], checkout: Checkout
) -> list[Path | None]:
    """Tell which chart a file holds values for, by its place and keys. None is a chart that is not here."""
    words = words_in(checkout.title(file))
    fitting = [chart for chart, known in charts.items() if 2 * len(keys & known) > len(keys)]
    around = [
        chart for chart in charts if file.is_relative_to(chart) and (chart in fitting or "values" in words)
    ]
    named = [chart for chart in fitting if words_in(chart.name) <= words]
    if found := around[-1:] or sorted(named, key=lambda chart: len(chart.name))[-1:]:
        return [*found]
    if len(fitting) == 1:
        return [*fitting]
    return [None] if "values" in words and keys else []


def _is_common(file: Path, others: Sequence[Path]) -> bool:
    below = [other for other in others if other != file and other.is_relative_to(file.parent)]
    return bool(below) and (file.name == DEFAULTS or bool(words_in(file.stem) & _COMMON))


def _release_name(file: Path) -> str:
    """Take a release's name from the last part of a file's path that says more than its environment."""
    for part in (file.stem, *reversed(file.parent.parts)):
        words = [word for word in re.split(r"[-_.]", part) if word not in ("values", "helm", "envs", "env")]
        if name := "-".join(word for word in words if not environments_in(word)):
            return name
    return file.stem
