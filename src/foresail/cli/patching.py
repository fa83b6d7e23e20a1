"""What `--patch` and `--patch-format` do, in each command that has them."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from foresail.model.errors import InputError
from foresail.report.outputs import Outputs
from foresail.report.patches import choose_form, patch_files, write_patches
from foresail.report.patches_data import Patch


@dataclass(frozen=True)
class Patching:
    """Made before any long work, so that a mistake in the options is refused at once."""

    folder: Path | None
    form: str | None

    def __post_init__(self) -> None:
        if self.form and not self.folder:
            raise InputError("--patch-format chooses what --patch writes. Add --patch DIR.")
        choose_form(self.form, "")

    def write(
        self, outputs: Outputs, patches: Sequence[Patch], platform: str, changed: int | None = None
    ) -> None:
        """Given how many workloads change, it also says how many of them were patched."""
        assert self.folder
        write_patches(outputs, self.folder, patch_files(patches, choose_form(self.form, platform)))
        if changed is not None:
            text = f"Patched {len(patches):,} of the {changed:,} workloads that change, in {self.folder}."
            print(text, file=sys.stderr)
