"""The fields that a patch sets in a workload's HPA."""

from foresail.report.patches.patch import Patch

FieldPath = tuple[str | int, ...]
"""Keys and list places, from the top of an object."""


def hpa_fields(patch: Patch) -> dict[FieldPath, int | str]:
    """Return each new value by its path in the HPA as it was read, in the spelling of its API version."""
    document, fields = patch.hpa.document if patch.hpa else {}, dict[FieldPath, int | str]()
    for place, share in patch.hpa_targets.items():
        path: FieldPath = ("spec", "targetCPUUtilizationPercentage")
        if document.get("apiVersion") != "autoscaling/v1":
            metrics = document.get("spec", {}).get("metrics") or [{"type": "Resource", "resource": {}}]
            source = (kind := metrics[place]["type"])[0].lower() + kind[1:]
            old_style = "targetAverageUtilization" in metrics[place][source]
            last = ("targetAverageUtilization",) if old_style else ("target", "averageUtilization")
            path = ("spec", "metrics", place, source, *last)
        fields[path] = round(100 * share)
    return fields
