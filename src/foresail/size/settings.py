"""How a workload's containers are sized."""

from foresail.model.section import Section


class SizeSettings(Section):
    """How a workload's containers are sized."""
