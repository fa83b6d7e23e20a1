"""What is deployed as a whole: a manifest, an overlay, a Helm release or a stack.

A root renders its objects, and proposes ways to change one of them. A proposal is only a guess, which
`trial.py` renders before it is accepted.
"""

import itertools
import os
import subprocess
import threading
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from foresail.files.splicing import YamlDocument, YamlText
from foresail.files.trees import Changes, Named, TreePath, at, items_at, text_at
from foresail.model.pods import Ref
from foresail.report.edits.checkout import Checkout, Scratch

PATIENCE = 300
"""Seconds that one rendering may take."""
MAX_WAYS = 8
_ENVIRONMENT = {"KUBECONFIG": os.devnull, "GIT_ALLOW_PROTOCOL": "", "GOGC": "off", "GOMEMLIMIT": "1GiB"}
"""A renderer gets no cluster, and Git may fetch nothing for it. It ends too soon to need its collector."""


class PlacingError(Exception):
    """Why a change cannot be written, as a clause."""


class ObjectKey(NamedTuple):
    kind: str
    namespace: str
    """Empty if the files leave it to whoever deploys them."""
    name: str
    repeat: int = 0
    """How many objects of that name come before it."""


Objects = Mapping[ObjectKey, Any]


class TextEdit(NamedTuple):
    file: Path
    document: int
    changes: Changes


Way = list[TextEdit]
"""Edits that should together make a change."""


class Root(ABC):
    verified = True
    """False if its objects are inferred, since nothing here can render them."""
    guessed = False
    """Whether the files leave its objects' names open."""

    def __init__(self, original: Scratch, title: str, parent: "Root | None" = None) -> None:
        self.original, self.checkout = original, original.checkout
        self.title, self.parent = title, parent
        self.inputs: list[Path] = []
        """The YAML that it reads, each file as often as it is deployed."""
        self.carriers: list[Holder] = []
        """The places that hold its values or patches."""
        self._rendered: dict[Hashable, Objects | PlacingError] = {}
        self._lock = threading.RLock()

    @cached_property
    def files(self) -> frozenset[Path]:
        """Its inputs, and those of the roots that deploy it."""
        return frozenset(self.inputs).union(self.parent.files if self.parent else ())

    @property
    def place(self) -> str:
        """The paths that tell which environment it is."""
        return f"{self.parent.place} {self.title}" if self.parent else self.title

    @cached_property
    def before(self) -> Objects:
        return self.objects(self.original)

    def objects(self, scratch: Scratch) -> Objects:
        """Render it. The same inputs are rendered once."""
        with self._lock:
            if (state := self.state(scratch)) not in self._rendered:
                try:
                    self._rendered[state] = keyed(self._render(scratch))
                except PlacingError as error:
                    self._rendered[state] = error
        if isinstance(found := self._rendered[state], PlacingError):
            raise found
        return found

    def state(self, scratch: Scratch) -> Hashable:
        """Return a value that differs whenever its objects may."""
        return tuple(scratch.changed[file].text if file in scratch.changed else "" for file in self.inputs)

    def named(self, ref: Ref) -> list[ObjectKey]:
        """Find the objects that could run as `ref`."""
        keys = self._by_name.get((ref.kind, ref.name), ())
        return [key for key in keys if same_namespace(key.namespace, ref.namespace)]

    def container(self, key: ObjectKey, name: str) -> TreePath | None:
        """Find the path of a running container in one of its objects."""
        return next((path for path in containers_in(self.before[key]) if path[-1].name == name), None)

    def accounts_for(self, key: ObjectKey) -> bool:
        """Say whether anything but its name ties an object to these files."""
        return True

    def noise(self) -> set[TreePath]:
        """Return the paths, each led by its object's key, that differ between any two renderings."""
        return set()

    @cached_property
    def _by_name(self) -> dict[tuple[str, str], list[ObjectKey]]:
        keys: dict[tuple[str, str], list[ObjectKey]] = {}
        for key in self.before:
            keys.setdefault((key.kind, key.name), []).append(key)
        return keys

    @abstractmethod
    def may_hold(self, ref: Ref) -> bool:
        """Say, without rendering, whether one of its objects could run as `ref`."""

    @abstractmethod
    def ways(self, key: ObjectKey, changes: Changes) -> list[Way]:
        """Propose ways to change fields of an object, the best first."""

    @abstractmethod
    def _render(self, scratch: Scratch) -> Iterable[Any]: ...


@dataclass(frozen=True)
class InFile:
    """A document of a file, as a place that holds values."""

    checkout: Checkout
    file: Path
    document: int

    @property
    def title(self) -> str:
        return self.checkout.title(self.file)

    @property
    def own(self) -> bool:
        return self.checkout.owns(self.file)

    def tree(self, scratch: Scratch) -> Any:
        return scratch.read(self.file).documents[self.document].tree

    def ways(self, changes: Changes) -> list[Way]:
        return [[TextEdit(self.file, self.document, changes)]] if self.own else []


@dataclass(frozen=True)
class InObject:
    """A rendered object, such as a HelmRelease, as a place that holds values. Its own root changes it."""

    root: Root
    key: ObjectKey
    own = True

    def tree(self, scratch: Scratch) -> Any:
        return self.root.objects(scratch).get(self.key)

    def ways(self, changes: Changes) -> list[Way]:
        return self.root.ways(self.key, changes)


Holder = InFile | InObject


def in_file(checkout: Checkout, file: Path) -> InFile:
    """Return the document of a file that has only one."""
    return InFile(checkout, file, checkout.read(file).main)


def ways_in(spots: Iterable[tuple[Holder, TreePath, Any]]) -> list[Way]:
    """Propose ways to set values that lie in several places."""
    by_holder: dict[Holder, dict[TreePath, Any]] = {}
    for holder, path, value in spots:
        by_holder.setdefault(holder, {})[path] = value
    return together([holder.ways(changes) for holder, changes in by_holder.items()])


def together(parts: Sequence[Sequence[Way]]) -> list[Way]:
    """Join one way for each part, with the better ways first."""
    ranks = sorted(itertools.product(*(range(len(ways)) for ways in parts)), key=sum)[:MAX_WAYS]
    return [[edit for ways, rank in zip(parts, each, strict=True) for edit in ways[rank]] for each in ranks]


def unlisted(tree: Any, path: TreePath = ()) -> Iterator[tuple[TreePath, Any]]:
    """Yield the Kubernetes objects in a document, with their paths."""
    if text_at(tree, "kind").endswith("List"):
        for place, item in enumerate(items_at(tree, "items")):
            yield from unlisted(item, (*path, "items", place))
    elif isinstance(at(tree, "kind"), str) and at(tree, "metadata", "name"):
        yield path, tree


def key_of(tree: Any) -> ObjectKey:
    namespace = text_at(tree, "metadata", "namespace")
    # Flux fills in variables after rendering.
    return ObjectKey(
        text_at(tree, "kind"), "" if "${" in namespace else namespace, text_at(tree, "metadata", "name")
    )


def keyed(documents: Iterable[Any]) -> Objects:
    objects, seen = {}, Counter[ObjectKey]()
    for tree in (tree for document in documents for _, tree in unlisted(document)):
        key = key_of(tree)
        objects[key._replace(repeat=seen[key])] = tree
        seen[key] += 1
    return objects


def in_namespace(documents: Iterable[Any], namespace: str) -> Iterator[Any]:
    """Give a namespace to the objects that state none."""
    for tree in (tree for document in documents for _, tree in unlisted(document)):
        yield tree | {"metadata": tree["metadata"] | {"namespace": key_of(tree).namespace or namespace}}


def same_namespace(one: str, other: str) -> bool:
    return one == other or not (one and other)


def template_in(tree: Any) -> TreePath:
    return (
        ("spec", "jobTemplate", "spec", "template") if at(tree, "kind") == "CronJob" else ("spec", "template")
    )


def containers_in(tree: Any) -> Iterator[TreePath]:
    for group in ("containers", "initContainers"):
        path = (*template_in(tree), "spec", group)
        yield from ((*path, Named(text_at(container, "name"))) for container in items_at(tree, *path))


def run(command: Sequence[str], title: str, stdin: str = "") -> list[Any]:
    """Run a renderer, and parse what it prints. Its complaints are not repeated, since they quote secrets."""
    try:
        done = subprocess.run(
            command,
            input=stdin.encode(),
            capture_output=True,
            env=os.environ | _ENVIRONMENT,
            timeout=PATIENCE,
            check=True,
        )
        documents = YamlText.parse(done.stdout.decode(errors="replace")).documents
    except FileNotFoundError:
        raise PlacingError(f"{title} needs {command[0]}, which is not on the PATH") from None
    except subprocess.SubprocessError:
        raise PlacingError(f"{command[0]} cannot render {title}; run it yourself to see why") from None
    return [document.tree for document in documents if not is_definition(document)]


def is_definition(document: YamlDocument) -> bool:
    """Say whether a document is a CustomResourceDefinition. They size nothing, and are slow to parse."""
    return "\nkind: CustomResourceDefinition" in document.text[:1000]
