"""The user's repository, and the scratch copies of it that programs render."""

import os
import shutil
import threading
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from foresail.files.splicing import YamlText
from foresail.model.errors import InputError
from foresail.model.units import MIB

SUFFIXES = (".yaml", ".yml", ".json")
MAX_BYTES = 64 * MIB
_SKIPPED = (".git", ".terraform", ".venv", "node_modules")
Texts = Mapping[Path, YamlText]


class Checkout:
    """The Git work tree around a folder. Only the folder is changed, but the rest shows what is shared."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        tops = (above for above in (self.folder, *self.folder.parents) if (above / ".git").exists())
        self.top = next(tops, self.folder)
        self.files: list[Path] = []
        self.links: dict[Path, Path] = {}
        """Where each link leads. One that leads out of the repository is not followed."""
        self.uses = Counter[Path]()
        """How many times each file is deployed."""
        self._below: dict[Path, list[Path]] = {}
        self.read = cache(self._read)
        for parent, folders, names in os.walk(self.top):
            folders[:] = sorted(name for name in folders if name not in _SKIPPED)
            self._list(Path(parent), [*folders, *sorted(names)])

    def _list(self, parent: Path, names: Iterable[str]) -> None:
        files = []
        for path in (parent / name for name in names):
            if not path.is_symlink():
                files += [path] * path.is_file()
            elif real := self.find(parent, path.name):
                self.links[path] = real
        self.files += files
        for above in (parent, *parent.parents):
            self._below.setdefault(above, []).extend(files)

    def find(self, folder: Path, name: object) -> Path | None:
        """Return what a relative name leads to, if that exists within the repository."""
        if not (isinstance(name, str) and name.isprintable()):
            return None
        path = Path(os.path.realpath(folder / name))
        return path if path.is_relative_to(self.top) and os.access(path, os.F_OK) else None

    def below(self, path: Path) -> list[Path]:
        """List a folder's files at any depth. A file lists itself."""
        return self._below.get(path, [path] if path.is_file() else [])

    def owns(self, file: Path) -> bool:
        """Say whether a file may change: it is in the folder, and one environment alone deploys it."""
        return file.is_relative_to(self.folder) and self.uses[file] <= 1

    def title(self, path: Path) -> str:
        return path.relative_to(self.top).as_posix() if path.is_relative_to(self.top) else str(path)

    def _read(self, file: Path) -> YamlText:
        """Read a file. One that is not UTF-8 text holds nothing that can be edited."""
        try:
            data = file.read_bytes() if file.stat().st_size <= MAX_BYTES else b""
            return YamlText.parse(data.decode())
        except UnicodeDecodeError:
            return YamlText.parse("")
        except OSError as error:
            # It may be the overlay that shares a base.
            raise InputError(f"{file} cannot be read: {error.strerror}. Mend its permissions.") from None


class Scratch:
    """A copy of the repository with some files changed. A file is copied when a program first needs it."""

    def __init__(self, checkout: Checkout, folder: Path) -> None:
        self.checkout, self.folder = checkout, folder
        self.changed: Texts = {}
        self._copied: set[Path] = set()
        self._lock = threading.Lock()

    def show(self, changed: Texts) -> None:
        """Replace the changed files with others."""
        stale = {file for file in {*self.changed, *changed} if self.changed.get(file) != changed.get(file)}
        self.changed = changed
        for file in stale & self._copied:
            self._copy(file)

    def read(self, file: Path) -> YamlText:
        return self.changed.get(file) or self.checkout.read(file)

    def path(self, original: Path) -> Path:
        return self.folder / original.relative_to(self.checkout.top)

    def provide(self, originals: Iterable[Path]) -> None:
        """Copy these files and folders, and what their links lead to."""
        with self._lock:
            self.folder.mkdir(exist_ok=True)
            for link, real in () if self._copied else self.checkout.links.items():
                self.path(link).parent.mkdir(parents=True, exist_ok=True)
                self.path(link).unlink(missing_ok=True)
                self.path(link).symlink_to(self.path(real))
            for original in [*originals, *(() if self._copied else self.checkout.links.values())]:
                for file in set(self.checkout.below(original)) - self._copied:
                    self._copy(file)
                    self._copied.add(file)

    def overwrite(self, original: Path, text: str) -> None:
        """Give programs another text for a file. One that is reading it meanwhile sees either, whole."""
        with self._lock:
            (new := self.folder / ".foresail-new").write_bytes(text.encode())
            new.replace(self.path(original))

    def _copy(self, file: Path) -> None:
        (copy := self.path(file)).parent.mkdir(parents=True, exist_ok=True)
        if file in self.changed:
            copy.write_bytes(self.changed[file].text.encode())
        elif os.access(file, os.R_OK):
            shutil.copyfile(file, copy)
