"""The decision that replay and the controller share: `(state, rows) -> (state, decisions)`."""

from foresail.forecast.calendar import event_factor
from foresail.model.history import History
from foresail.scale.policy import Context, State
from foresail.scale.scaler import Decisions, Scaler
from foresail.settings import WorkloadSettings


class Decider:
    """Decides one workload's replicas. It holds settings only, so workloads that share them may share it.

    `Scaler` says which columns a block has. `guarded=True` puts a published policy under the guards too,
    as it always is when live.
    """

    def __init__(
        self,
        settings: WorkloadSettings,
        step: float,
        policy: str | None = None,
        *,
        guarded: bool | None = None,
    ) -> None:
        self.settings = settings
        context = Context(settings.scale, settings.risk, step, settings.forecast)
        self.scaler = Scaler(context, policy, guarded=guarded)

    def start(self) -> State:
        """A state belongs to these settings and this step. When either changes, start again from history."""
        return self.scaler.start()

    def advance(self, state: State, block: History) -> tuple[State, Decisions]:
        return self.scaler.advance(state, self._with_events(block))

    def replay(self, history: History) -> tuple[State, Decisions]:
        return self.advance(self.start(), history)

    def _with_events(self, block: History) -> History:
        """With the announced multiple of the load now, and its rise before a new replica could serve."""
        forecast = self.settings.forecast
        if not forecast.events:
            return block
        notice = (self.scaler.context.lag + 1) * block.step
        now = event_factor(forecast, block.times)
        return block.with_columns(event=now, events=event_factor(forecast, block.times, notice) / now)
