"""What `--fail-under-provisioned` says."""

from foresail.commands.rightsize import Rightsizing
from foresail.model.cluster import Cluster
from foresail.model.errors import InputError
from foresail.model.wording import counted, some


def check_messages(result: Rightsizing, given: Cluster) -> list[str]:
    """Name each shortfall of the given manifests, and say how many of them could be judged."""
    names = {workload.name for workload in given.workloads}
    own = [
        sizes for sizes in result.workloads if sizes.declared and sizes.recommendation.workload.name in names
    ]
    if not (judged := [sizes for sizes in own if sizes.proofs]):
        # The wrong folder or namespace would otherwise pass every change.
        raise InputError(
            f"No workload in --cluster has a history in {result.source}, so nothing was checked. "
            "Give the manifests as they are deployed, with their namespaces."
        )
    unjudged = [result.titles[sizes.ref] for sizes in own if not sizes.proofs]
    unjudged += [result.titles[skipped.ref] for skipped in result.skipped]
    found = [f"{result.titles[sizes.ref]}: {why}" for sizes in result.workloads for why in sizes.shortfalls]
    failed = sum(bool(sizes.shortfalls) for sizes in result.workloads)
    verdict = (
        f"Checked {counted(len(judged), 'workload')}: {failed or 'none'} would become under-provisioned."
    )
    return [
        *found,
        verdict,
        *[f"Not checked, for want of a usable history: {some(unjudged)}."] * bool(unjudged),
    ]
