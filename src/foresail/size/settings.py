"""How a workload's containers are sized."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from foresail.model.errors import InputError, suggest
from foresail.model.section import Duration, Quantity, Section, Share
from foresail.model.units import DAY, HOUR, MIB, MINUTE, WEEK
from foresail.size.registry import POLICIES

Cores = Annotated[Quantity, Field(ge=0.001)]
Bytes = Annotated[Quantity, Field(ge=MIB)]


class SigmaSettings(Section):
    """The mean plus a few standard deviations, as in SHOWAR."""

    deviations: float = Field(3, ge=0, le=100)
    """How many standard deviations are added to the mean."""
    samples: int = Field(300, ge=2, le=100_000)
    """How many of the latest samples count."""
    every: Annotated[Duration, Field(ge=1)] = MINUTE
    """How often the size is worked out."""
    threshold: Share = 0.15
    """A size is applied once it differs from the request by more than this."""
    max_cpu: Cores = 1
    """A need above this becomes more replicas."""


class PercentileSettings(Section):
    """The smallest requests that would have kept the risk in the last days."""

    days: int = Field(8, ge=1, le=90)
    """How many days count."""
    margin: Share = 0
    """Added to the percentile."""


class SizeSettings(Section):
    """How a workload's containers are sized."""

    policy: str = Field("auto", json_schema_extra={"enum": [*POLICIES]})
    """How requests are worked out."""
    review: Annotated[Duration, Field(ge=HOUR, le=365 * DAY)] = WEEK
    """How long a recommendation must hold."""
    min_history: Annotated[Duration, Field(le=365 * DAY)] = WEEK
    """The recent history that a cut takes. Unless it is stated, live resizing takes 1d."""
    min_runs: int = Field(3, ge=1)
    """A Job or CronJob has enough history after this many runs."""
    min_change: Annotated[Share, Field(le=1)] = 0.1
    """A smaller saving is not worth a rollout."""
    max_cut: Annotated[Share, Field(le=1)] | None = None
    """The largest share of a request or a limit that one review may take away."""
    only: Literal["cpu", "memory", "sizes"] | None = None
    """Change one resource alone, or all sizes. A plan then leaves replicas and instance types alone."""
    warm_up: Annotated[Duration, Field(le=DAY)] = 5 * MINUTE
    """How long a new pod takes to start. Its CPU meanwhile counts for the limit, and not for the request."""
    min_cpu: Cores = 0.01
    """The smallest CPU request."""
    max_cpu: Cores | None = None
    """The largest CPU request. A need above it becomes more replicas."""
    min_memory: Bytes = 32 * MIB
    """The smallest memory request."""
    max_memory: Bytes | None = None
    """The largest memory request."""
    cpu_limits: Literal["keep", "ratio", "remove"] = "keep"
    """Whether a CPU limit is never lowered, keeps its ratio to the request, or is removed."""
    lower_memory_limit: bool = False
    """Whether memory limits, and disk limits, may go down."""
    in_place: bool = True
    """Whether pods can be resized without a restart. If not, `auto` holds each size until the next review."""
    cpu_changes: float = Field(8, ge=1, le=1440)
    """How often `auto` may change a CPU request in a day, on average."""
    memory_changes: float = Field(2, ge=1, le=1440)
    """How often `auto` may change a memory request in a day, on average."""
    sigma: SigmaSettings = SigmaSettings()
    percentile: PercentileSettings = PercentileSettings()

    @field_validator("policy")
    @classmethod
    def _known_policy(cls, name: str) -> str:
        if name not in POLICIES:
            raise InputError(f"'{name}' is not a sizing policy. {suggest(name, POLICIES)}")
        return name

    @model_validator(mode="after")
    def _bounds_are_in_order(self) -> Self:
        for name in ("cpu", "memory"):
            maximum = getattr(self, f"max_{name}")
            if maximum is not None and getattr(self, f"min_{name}") > maximum:
                raise ValueError(f"min_{name} is above max_{name}. Lower the one or raise the other.")
        return self

    @property
    def live_history(self) -> float:
        """The history that a live cut takes. A day will do, since a size that falls short rises at once."""
        return self.min_history if "min_history" in self.model_fields_set else DAY

    def bounds(self, resource: str) -> tuple[float, float]:
        """The smallest and the largest request."""
        minimum, maximum = {
            "cpu": (self.min_cpu, self.max_cpu),
            "memory": (self.min_memory, self.max_memory),
        }.get(resource, (MIB, None))
        if resource == "cpu" and self.policy == "sigma":
            maximum = maximum or max(minimum, self.sigma.max_cpu)
        return minimum, maximum or float("inf")
