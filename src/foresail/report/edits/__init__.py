"""Patches written into the user's own files, where each value in force is set."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from foresail.commands.parallel import in_parallel
from foresail.config.editing import EditSettings
from foresail.model.cluster import Cluster
from foresail.model.wording import some
from foresail.report.edits.checkout import Checkout, Scratch
from foresail.report.edits.discovery import kubernetes_roots, stack_roots
from foresail.report.edits.matching import Matcher
from foresail.report.edits.roots import PlacingError, together
from foresail.report.edits.roots.unrendered import Running
from foresail.report.edits.targets import FieldFinder
from foresail.report.edits.trial import Attempt, Trial
from foresail.report.patches.hpa_fields import WINDOW
from foresail.report.patches.patch import Patch


@dataclass(frozen=True)
class Editing:
    """What a review changes in a repository. Nothing has been written yet."""

    files: dict[Path, tuple[str, str]]
    """The text of each file that changes, before and after."""
    failures: Sequence[str]
    """For each patch, why it was not placed, or nothing."""
    notes: Sequence[str]


def edit(
    folder: Path, patches: Sequence[Patch], cluster: Cluster, settings: EditSettings, platform: str
) -> Editing:
    """Work out the edits under a folder that make these patches."""
    checkout, running = Checkout(folder), _running(patches, cluster)
    with tempfile.TemporaryDirectory(prefix="foresail-edit-") as name:
        original, edited = (Scratch(checkout, Path(name).resolve() / copy) for copy in ("original", "edited"))
        if platform == "swarm":
            roots, problems = stack_roots(original), list[str]()
        else:
            roots, problems = kubernetes_roots(original, settings, running)
        finder = FieldFinder(Matcher(roots, settings.environment), running, settings, cluster)
        attempts = list(in_parallel(lambda patch: _attempt(patch, finder), patches, len(patches)))
        trial = Trial(roots, edited)
        trial.run([attempt for attempt in attempts if attempt.ways])
    files = {file: (checkout.read(file).text, text.text) for file, text in sorted(trial.texts.items())}
    notes = [f"Workloads may have been missed, since {problem}." for problem in problems]
    failures = ["" if attempt.ways else attempt.failure for attempt in attempts]
    return Editing(files, failures, [*notes, *_notes(patches, attempts)])


def _running(patches: Sequence[Patch], cluster: Cluster) -> Running:
    """List every workload that is known to run, since one that does not change may share another's files."""
    known = {
        workload.template_in or workload.ref: (workload, cluster.hpa_of(workload))
        for workload in cluster.workloads
        if workload.namespace_stated
    }
    known |= {patch.ref: (patch.workload, patch.hpa) for patch in patches}
    return [(ref, workload, hpa) for ref, (workload, hpa) in known.items()]


def _attempt(patch: Patch, finder: FieldFinder) -> Attempt:
    if not patch.changes:
        return Attempt()
    try:
        changes = finder.of(patch)
        ways = {found: found.root.ways(found.key, fields) for found, fields in changes.items()}
    except PlacingError as error:
        return Attempt(failure=str(error))
    if stuck := next((found.root for found, own in ways.items() if not own), None):
        return Attempt(failure=f"{stuck.title} takes it from a file that is shared, or outside the folder")
    return Attempt(changes, together([*ways.values()]) if changes else [])


def _notes(patches: Sequence[Patch], attempts: Sequence[Attempt]) -> Iterator[str]:
    done, inferred, windowless = [], [], []
    for patch, attempt in zip(patches, attempts, strict=True):
        if patch.changes and not (attempt.changes or attempt.failure):
            done.append(patch.workload.id)
        if attempt.ways and not all(found.root.verified for found in attempt.changes):
            inferred.append(patch.workload.id)
        if patch.hpa_window and not attempt.ways and str(WINDOW[-1]) in attempt.failure:
            windowless.append(patch.workload.id)
    if windowless:
        yield (
            f"The scale-down window of {some(windowless)} could not be written. "
            "With scale.tune_window: false, an HPA is tuned for the window that it has."
        )
    if done:
        yield f"The files already had the values for {some(done)}."
    if inferred:
        yield (
            f"The edits for {some(inferred)} were not checked by rendering, since the chart is not here. "
            "Name a copy of it under edit.charts."
        )
