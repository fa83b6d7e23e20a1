"""What `--patch` and `--patch-format` do, in each command that has them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from foresail.config.settings import Settings
from foresail.core.plan.nodes import NodePlan
from foresail.model.cluster import Cluster
from foresail.model.errors import InputError
from foresail.model.wording import counted, some
from foresail.report.outputs import Outputs
from foresail.report.patches import choose_form, read_folder, revise, revise_types, write_folder
from foresail.report.patches.layout import AUTOSCALERS, NODES
from foresail.report.patches.node_types import type_messages
from foresail.report.patches.patch import NO_CLUSTER, Patch


@dataclass(frozen=True)
class Patching:
    """The options that ask for patches.

    Made before any long work, so that a mistake in the options is refused at once.
    """

    folder: Path | None
    form: str | None
    edit: Path | None = None

    def __post_init__(self) -> None:
        if self.form and not self.folder:
            raise InputError("--patch-format chooses what --patch writes. Add --patch DIR.")
        choose_form(self.form, "")

    @property
    def wanted(self) -> bool:
        return bool(self.folder or self.edit)

    def write(
        self,
        outputs: Outputs,
        patches: Sequence[Patch],
        platform: str,
        cluster: Cluster = NO_CLUSTER,
        settings: Settings | None = None,
    ) -> Sequence[Patch]:
        """Write the patches, and return them as written: `left_out` says why one was not.

        The cluster shows which names other namespaces use too.
        """
        assert self.folder
        earlier = read_folder(self.folder)
        revision = revise(earlier, patches, choose_form(self.form, platform), cluster)
        write_folder(outputs, self.folder, earlier, revision.files)
        for message in (*_summary(revision.patches, self.folder), *revision.notes):
            outputs.say(message)
        return revision.patches

    def write_types(self, outputs: Outputs, nodes: NodePlan, cluster: Cluster) -> None:
        """Add the recommended instance types to the folder."""
        assert self.folder
        earlier = read_folder(self.folder, [NODES])
        write_folder(outputs, self.folder, earlier, files := revise_types(earlier, nodes, cluster))
        if names := sorted(earlier.keys() - files.keys()):
            outputs.say(f"Removed {some(names)}: this review does not support those instance types.")
        for message in type_messages(nodes, cluster, self.folder / NODES):
            outputs.say(message)


def _summary(patches: Sequence[Patch], folder: Path) -> Iterator[str]:
    left_out: dict[str, list[str]] = {}
    for patch in patches:
        if patch.left_out:
            left_out.setdefault(patch.left_out, []).append(patch.workload.id)
    patched = sum(bool(patch.changes or patch.autoscaler) for patch in patches)
    changed = patched + sum(map(len, left_out.values()))
    yield f"Patched {patched:,} of the {changed:,} workloads that change, in {folder}."
    for why, names in left_out.items():
        yield f"Left out {some(names)}: {why}."
    if scaled := sum(bool(patch.autoscaler) for patch in patches):
        yield (
            f"The settings of {counted(scaled, 'autoscaler')} are in {folder / AUTOSCALERS}. "
            "Add them once the controller is installed."
        )
