"""What a user asks of the controller for one workload, whether in a resource or in labels."""

from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from foresail.config.settings import Tree, WorkloadSettings, validate
from foresail.model.errors import InputError
from foresail.model.section import Duration, Section
from foresail.model.status import Stage
from foresail.model.units import DAY, MINUTE
from foresail.scale.loop import OBSERVED
from foresail.scale.settings import Count, Positive

LOAD = "load"
SizingMode = Literal["Off", "Initial", "Auto"]
_TAKEN = {LOAD, "capacity", "actual", "replicas", "event", "events", "ceiling", "resized", *OBSERVED}
"""The other columns of a policy's row."""
_LOADED_FROM_OUTSIDE = {"tcn": "file", "chronos": "model"}


class Signal(NamedTuple):
    """One thing to measure, under the name of its column. Without a query, it is the replicas' CPU."""

    name: str
    query: str | None


class ExtraSignal(Section):
    """Another measure of load. Whichever needs the most replicas decides."""

    name: str = Field(pattern=r"^[a-z][a-z0-9_]{0,39}$")
    query: str | None = None
    """PromQL that gives one number. Without it, the replicas' CPU in cores."""
    capacity: Positive
    """How much of it one replica carries."""


class SignalSettings(Section):
    """What a workload is scaled on."""

    load: str | None = None
    """PromQL that gives the whole workload's load as one number. Without it, the replicas' CPU in cores."""
    container: str | None = Field(None, pattern=r"^[a-z0-9][a-z0-9-]{0,62}$")
    """Count this container's CPU alone."""
    extra: tuple[ExtraSignal, ...] = Field((), max_length=8)
    latency: str | None = None
    """PromQL for the response time, in seconds."""
    run_queue: str | None = None
    """PromQL for the run-queue latency, in seconds."""
    empty_as_zero: bool = False
    """Read an empty answer to a load query as no load, provided that Prometheus is up to date."""
    fallback: Count | None = None
    """The fewest replicas while a load signal keeps failing."""

    @model_validator(mode="after")
    def _names_are_free(self) -> Self:
        names = [signal.name for signal in self.extra]
        for name in names:
            if name in _TAKEN or names.count(name) > 1:
                raise InputError(f"the name '{name}' is taken. Give the extra signal another.")
        return self

    @property
    def loads(self) -> list[Signal]:
        return [Signal(LOAD, self.load), *(Signal(signal.name, signal.query) for signal in self.extra)]

    @property
    def signals_to_read(self) -> list[Signal]:
        timings = Signal("latency", self.latency), Signal("run_queue", self.run_queue)
        return [*self.loads, *(signal for signal in timings if signal.query)]


class SizingSettings(Section):
    """Whether requests are changed. `size` says to what."""

    mode: SizingMode = "Off"
    """`Initial` sizes new replicas, and `Auto` running ones too. `Off`, if stated, only recommends."""
    probation: Annotated[Duration, Field(ge=1, le=DAY)] = 10 * MINUTE
    """How long one replica must run well with smaller sizes before the others get them."""
    disruptions: int = Field(4, ge=0, le=60)
    """The most replicas that are evicted or restarted in an hour, where a resize in place is impossible."""

    @property
    def asked(self) -> bool:
        return "mode" in self.model_fields_set


class PlacementSettings(Section):
    """Which parts of placement act on this workload."""

    affinity: bool = False
    """Place new replicas by how their usage correlates with other workloads'."""
    choose_nodes: bool = False
    """Let foresail choose the nodes on which replicas are added."""
    emptiest_first: bool = False
    """Let foresail choose the nodes from which replicas are removed."""


class PromotionSettings(Section):
    """How fast a set raises its workloads toward its template's stage and sizing mode."""

    batch: int = Field(5, ge=1, le=1000)
    """How many workloads may be newly promoted at once."""
    interval: Annotated[Duration, Field(ge=1, le=7 * DAY)] = 5 * MINUTE
    """How long each must then run without trouble before another is promoted."""


class Spec(Section):
    """How far foresail may go with one workload, and on what evidence."""

    stage: Stage = "observe"
    steering: Literal["direct", "metric"] = "direct"
    """`direct` writes the count, or an HPA's or ScaledObject's minimum. `metric` only publishes the count."""
    signals: SignalSettings = SignalSettings()
    sizing: SizingSettings = SizingSettings()
    placement: PlacementSettings = PlacementSettings()
    settings: dict[str, Any] = Field(default_factory=dict)
    """The keys that a workload has in `foresail.yaml`. They stand beside the others in what users write."""

    @classmethod
    def parse(cls, tree: Tree, origin: str = "spec") -> Self:
        settings = {key: value for key, value in tree.items() if key in WorkloadSettings.model_fields}
        own = {key: value for key, value in tree.items() if key not in settings}
        forecast = validate(WorkloadSettings, settings, origin).forecast
        # Whoever may edit one workload must not make the controller open files or download models.
        for section, key in _LOADED_FROM_OUTSIDE.items():
            if key in getattr(forecast, section).model_fields_set:
                raise InputError(
                    f"{origin}: forecast.{section}.{key} belongs in the controller's --config. Move it."
                )
        return validate(cls, own | {"settings": settings}, origin)
