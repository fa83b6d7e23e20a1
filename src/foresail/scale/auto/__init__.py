"""foresail's own policy."""

import numpy as np

from foresail.model.compiled import row_kernel
from foresail.model.units import HOUR
from foresail.scale.policy import Policy, State, Step
from foresail.scale.window import empty_window, slide_max


class Auto(Policy):
    reasons = ("the last hour's peak was {0:.1f}",)

    def start(self) -> State:
        return {"memory": empty_window(self.context.rows(HOUR))}

    @staticmethod
    @row_kernel
    def propose(step: Step) -> tuple[float, int]:
        step.evidence[0] = slide_max(step.memory, step.demand if step.demand > 0 else 0.0)
        return np.ceil(1.1 * step.evidence[0]), 0
