"""A size that did harm is taken back, and is not tried again while the history shows it."""

from collections.abc import Sequence
from dataclasses import replace

from foresail.model.pods import Container
from foresail.model.units import format_day
from foresail.size.evidence.changes import Allocation, SizeChange
from foresail.size.recommendation import Findings, Need


def allow_for_changes(found: Findings, container: Container, changes: Sequence[SizeChange]) -> Findings:
    """Add the recorded changes to a container's findings, and bind its needs by those that show harm."""
    needs = dict(found.needs)
    for change in (change for change in changes if change.harms):
        present = Allocation(container.requests.get(change.resource), container.limits.get(change.resource))
        needs[change.resource] = _after_harm(needs[change.resource], present, change)
    return replace(found, needs=needs, changes=tuple(changes))


def _after_harm(need: Need, present: Allocation, change: SizeChange) -> Need:
    smaller, harms = change.smaller.text(change.resource), " and ".join(map(str, change.harms))
    why = (
        f"the cut to {smaller} on {format_day(change.at)} was followed by {harms}"
        if change.cut
        else f"at {smaller}, until {format_day(change.at)}, it had {harms}"
    )
    if need.takes_back:  # of two cuts in a row, the first did the harm
        return need
    if present.within(change.smaller) and present.below(change.larger):
        return replace(need, reasons=(why, *need.reasons), short=True, takes_back=change)
    # The manifest is mended, but pods that still run at the smaller size are short until it is deployed.
    return replace(need.held(why), short=need.short or (change.cut and change.latest))
