"""Changes to workloads, as files for a pull request."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from foresail.model.errors import InputError, suggest
from foresail.report.outputs import Outputs
from foresail.report.patches_data import Patch
from foresail.report.patches_kustomize import kustomize_files
from foresail.report.patches_values import helm_files, stack_files

Form = Literal["kustomize", "helm", "stack"]
FORMS: tuple[Form, ...] = ("kustomize", "helm", "stack")
HEADER = "# Written by foresail.\n"


def choose_form(name: str | None, platform: str) -> Form:
    """The form of that name, or the platform's usual one."""
    form = next((form for form in FORMS if form == (name or "").lower()), None)
    if name and not form:
        raise InputError(f"There is no patch format '{name}'. {suggest(name, FORMS)}")
    if platform == "swarm" and form not in (None, "stack"):
        raise InputError(f"A Swarm stack cannot take a {form} patch. Use --patch-format stack.")
    return form or ("stack" if platform == "swarm" else "kustomize")


def write_patches(outputs: Outputs, folder: Path, files: Mapping[str, str]) -> None:
    """A file that foresail did not write, such as the user's own kustomization.yaml, is never replaced."""
    for name, text in files.items():
        path = folder / name
        outputs.claim(path)
        if path.exists() and not path.read_bytes().startswith(HEADER.strip().encode()):
            raise InputError(
                f"{path} exists and foresail did not write it. Give --patch a folder of its own."
            )
        outputs.text(path, [HEADER, text])


def patch_files(patches: Sequence[Patch], form: Form) -> dict[str, str]:
    """Each file's name and text."""
    return {"kustomize": kustomize_files, "helm": helm_files, "stack": stack_files}[form](patches)
