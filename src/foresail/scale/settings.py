"""How a workload's replicas are chosen."""

from foresail.model.section import Section


class ScaleSettings(Section):
    """How a workload's replicas are chosen."""
