"""How a workload's replicas are chosen."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from foresail.model.section import Duration, Quantity, Section, Share
from foresail.model.units import DAY, HOUR, MINUTE

MOST_REPLICAS = 2**31 - 1  # what Kubernetes can store
Count = Annotated[int, Field(ge=1, le=MOST_REPLICAS)]
Positive = Annotated[Quantity, Field(gt=0)]


class HpaRate(Section):
    """How far the count may move in one period."""

    type: Literal["Pods", "Percent"]
    value: Count
    period: int = Field(alias="periodSeconds", ge=1, le=30 * MINUTE)


class HpaRules(Section):
    """One direction of an HPA's `behavior`. What is left out takes Kubernetes' default."""

    window: int | None = Field(None, alias="stabilizationWindowSeconds", ge=0, le=HOUR)
    select: Literal["Max", "Min", "Disabled"] = Field("Max", alias="selectPolicy")
    policies: tuple[HpaRate, ...] = ()
    tolerance: Quantity | None = None


class HpaBehavior(Section):
    """An HPA's `spec.behavior`, spelt as Kubernetes spells it."""

    up: HpaRules = Field(HpaRules(), alias="scaleUp")
    down: HpaRules = Field(HpaRules(), alias="scaleDown")


class HpaSettings(Section):
    """The HPA that a replay compares with."""

    target: Annotated[Share, Field(ge=0.01)] = 0.65
    """The target utilisation."""
    request: Positive | None = None
    """The load that counts as 100% of one pod. By default, its capacity."""
    average: Positive | None = None
    """A target load for each pod (`AverageValue`), used instead of `target`."""
    metrics: dict[str, Positive] = Field(default_factory=dict)
    """Other columns to scale on, each with its target for one pod, such as `memory: 512Mi`."""
    tolerance: Share = 0.1
    """The cluster's tolerance."""
    window: Annotated[Duration, Field(le=DAY)] = 5 * MINUTE
    """The cluster's scale-down window."""
    sync: Annotated[Duration, Field(ge=1)] = 15
    """How often the HPA controller looks."""
    behavior: HpaBehavior | None = None


class ScaleSettings(Section):
    """How a workload's replicas are chosen."""

    policy: str = "auto"
    """A built-in policy, or one that a package registers under `foresail.policies`."""
    capacity: Positive | None = None
    """The load that one replica carries within the SLO. It replaces a `capacity` column."""
    startup: Annotated[Duration, Field(le=6 * HOUR)] = 5 * MINUTE
    """The time from asking for a replica until it serves."""
    min: Count = 1
    """The fewest replicas."""
    max: Count | None = None
    """The contracted maximum. Nothing overrides it."""
    shrink_window: Annotated[Duration, Field(le=DAY)] = MINUTE
    """The highest count wanted in this time is kept."""
    recovery: Annotated[Duration, Field(le=DAY)] = 5 * MINUTE
    """After a start or a gap, nothing is removed until metrics have been whole for this long."""
    max_growth: Share | None = None
    """The share of replicas that may be added in a minute, and at least one replica."""
    max_shrink: Annotated[Share, Field(le=1)] | None = None
    """The share of replicas that may be removed in a minute, and at least one replica."""
    price: Annotated[float, Field(ge=0)] | None = None
    """The cost of one replica for an hour."""
    replicas: Count | None = None
    """The count that `fixed` holds. By default, `max`, or else the count that it finds."""
    hpa: HpaSettings = HpaSettings()
    options: dict[str, float | str] = Field(default_factory=dict)
    """Passed to a plugged-in policy."""

    @model_validator(mode="after")
    def _bounds_are_in_order(self) -> Self:
        if self.max is not None and self.min > self.max:
            raise ValueError(f"min ({self.min}) is above max ({self.max}). Lower the one or raise the other.")
        return self
