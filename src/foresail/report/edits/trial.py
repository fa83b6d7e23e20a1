"""Trying edits in a scratch copy. One is kept only if rendering shows the wanted changes and no other."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from foresail.commands.parallel import in_parallel
from foresail.files.splicing import SpliceError, YamlDocument, YamlText
from foresail.files.trees import Changes, TreePath, at, changed, differences, spell_path
from foresail.report.edits.checkout import Scratch, Texts
from foresail.report.edits.fields import amount_of, same_amount
from foresail.report.edits.matching import Rendered
from foresail.report.edits.roots import InObject, ObjectKey, PlacingError, Root, Way
from foresail.report.edits.roots.helm import ANY_RELEASE


@dataclass(eq=False)
class Attempt:
    """One workload's changes, which are made together or not at all."""

    changes: Mapping[Rendered, Changes] = field(default_factory=dict)
    ways: list[Way] = field(default_factory=list)
    """Those that have not failed. The first is being tried."""
    failure: str = ""
    """Why the best way failed, or why there is none."""

    @property
    def files(self) -> set[Path]:
        return {edit.file for edit in self.ways[0]}

    def fail(self, why: str) -> None:
        self.failure, self.ways = self.failure or why, self.ways[1:]


class Trial:
    def __init__(self, roots: Sequence[Root], scratch: Scratch) -> None:
        self._roots, self._scratch = roots, scratch
        self._spliced: dict[tuple[str, str], YamlDocument] = {}
        self._carriers = {holder for root in roots for holder in root.carriers}
        self.texts: Texts = {}
        self.accepted: list[Attempt] = []

    def run(self, attempts: Sequence[Attempt]) -> None:
        """Try all at once, since rendering is slow, and split them only to find which of them does harm."""
        batches = [list(attempts)]
        while batches:
            texts, batch = self._splice(batches.pop())
            wrong, strays = self._check(texts, batch) if batch else ({}, {})
            suspects = [[each for each in batch if each.files & root.files] or batch for root in strays]
            if not wrong:
                blamed = zip(suspects, strays.values(), strict=True)
                wrong = {some[0]: why for some, why in blamed if len(some) == 1}
            for attempt, why in wrong.items():
                attempt.fail(why)
            if wrong:
                batches.append(batch)
            elif suspects:
                half = {each for some in suspects for each in some[: len(some) // 2]}
                batches += [[each for each in batch if (each in half) == first] for first in (False, True)]
            else:
                self.texts, self.accepted = texts, self.accepted + batch

    def _splice(self, batch: Sequence[Attempt]) -> tuple[Texts, list[Attempt]]:
        """Return the files with each attempt's next way, and the attempts that have one."""
        texts = dict(self.texts)
        for attempt in batch:
            while attempt.ways:
                own: dict[Path, YamlText] = {}
                try:
                    for file, place, changes in attempt.ways[0]:
                        text = own.get(file) or texts.get(file) or self._scratch.checkout.read(file)
                        own[file] = text.replacing(place, self._changed(text, place, changes))
                except SpliceError as error:
                    attempt.fail(f"in {self._scratch.checkout.title(file)}, {error}")
                else:
                    texts |= own
                    break
        return texts, [attempt for attempt in batch if attempt.ways]

    def _changed(self, text: YamlText, place: int, changes: Changes) -> YamlDocument:
        document = text.documents[place]
        if (key := (text.newline + document.text, repr(changes))) not in self._spliced:
            self._spliced[key] = document.changed(changes, text.newline)
        return self._spliced[key]

    def _check(self, texts: Texts, batch: Sequence[Attempt]) -> tuple[dict[Attempt, str], dict[Root, str]]:
        """Render what the files feed. Return the attempts that miss, and the roots where else changes."""
        self._scratch.show(texts)
        wanted: dict[Root, dict[ObjectKey, dict[TreePath, Any]]] = {}
        for attempt in (*self.accepted, *batch):
            for (root, key), changes in attempt.changes.items():
                wanted.setdefault(root, {}).setdefault(key, {}).update(changes)
        owners = {found: attempt for attempt in batch for found in attempt.changes}
        roots = [root for root in self._roots if root in wanted or not root.files.isdisjoint(texts)]
        faults = in_parallel(lambda root: dict(self._faults(root, wanted.get(root, {}))), roots, len(roots))
        wrong, strays = {}, {}
        for root, found in zip(roots, faults, strict=True):
            for faulty, why in found.items():
                if faulty and (owner := owners.get(Rendered(root, faulty))):
                    wrong[owner] = why
                else:
                    strays[root] = why
        return wrong, strays

    def _faults(
        self, root: Root, wanted: Mapping[ObjectKey, Changes]
    ) -> Iterator[tuple[ObjectKey | None, str]]:
        try:
            if not wanted and root.state(self._scratch) == root.state(root.original):
                return
            before, after = root.before, root.objects(self._scratch)
        except PlacingError as error:
            yield None, str(error)
            return
        noise = None
        for key in {**before, **after}:
            expected, found = changed(before.get(key), wanted.get(key, {})), after.get(key)
            # What carries values is judged by the release that it feeds.
            if found and expected and key not in wanted and InObject(root, key) in self._carriers:
                continue
            for path in differences(expected, found):
                if _is_harmless(path, at(expected, *path), at(found, *path)):
                    continue
                noise = root.noise() if noise is None else noise
                if (key, *path) not in noise:
                    yield key, _fault(root, key, path, missed=at(found, *path) == at(before.get(key), *path))
                    break


def _fault(root: Root, key: ObjectKey, path: TreePath, *, missed: bool) -> str:
    field = " of ".join(filter(None, (spell_path(path), f"{key.kind} {key.name}")))
    field = field.replace(ANY_RELEASE, "RELEASE")
    return f"no edit of {root.title} reaches {field}" if missed else f"an edit would also change {field}"


def _is_harmless(path: TreePath, expected: object, found: object) -> bool:
    """Say whether a difference is one of spelling, or a chart's checksum of its values."""
    if "annotations" in path and "checksum" in str(path[-1]):
        return True
    return "resources" in path and same_amount(amount_of(expected), amount_of(found))
