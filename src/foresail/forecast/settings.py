"""How a workload's load is forecast."""

from foresail.model.section import Section


class ForecastSettings(Section):
    """How a workload's load is forecast."""
