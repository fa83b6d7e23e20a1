"""The fields that a patch sets in a workload's HPA."""

from collections.abc import Mapping
from typing import Any

from foresail.model.units import format_cores
from foresail.report.patches.patch import Patch

FieldPath = tuple[str | int, ...]
"""Keys and list places, from the top of an object."""
MIN: FieldPath = ("spec", "minReplicas")
WINDOW: FieldPath = ("spec", "behavior", "scaleDown", "stabilizationWindowSeconds")


def hpa_fields(patch: Patch) -> dict[FieldPath, int | str]:
    """Return each new value by its path in the HPA as it was read, in the spelling of its API version.

    The HPA may lack a path's last keys. The values were proved together, so set all of them or none.
    """
    if not patch.hpa:
        return {}
    document, fields = patch.hpa.document, dict[FieldPath, int | str]()
    for place, target in patch.hpa_targets.items():
        by_share = patch.hpa.metrics[place].target_type == "Utilization"
        path: FieldPath = ("spec", "targetCPUUtilizationPercentage")
        if document.get("apiVersion") != "autoscaling/v1":
            metrics = document.get("spec", {}).get("metrics") or [{"type": "Resource", "resource": {}}]
            source = (kind := metrics[place]["type"])[0].lower() + kind[1:]
            name = "Utilization" if by_share else "Value"
            old_style = f"targetAverage{name}" in metrics[place][source]
            last = (f"targetAverage{name}",) if old_style else ("target", f"average{name}")
            path = ("spec", "metrics", place, source, *last)
        fields[path] = round(100 * target) if by_share else format_cores(target)
    others = {MIN: patch.hpa_min, WINDOW: patch.hpa_window}
    return fields | {path: value for path, value in others.items() if value is not None}


def window_of(document: Mapping[str, Any]) -> int | None:
    """Return the scale-down window that an HPA states, if it states one."""
    rules = (document.get("spec", {}).get("behavior") or {}).get("scaleDown") or {}
    return rules.get("stabilizationWindowSeconds")
