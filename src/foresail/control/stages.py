"""How much of a decision may be written. Pure, like the decision itself."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from foresail.control.capacity import Capacity
from foresail.control.protocols import Owner, Workload
from foresail.model.status import Backstop, Condition, Memory, Order, Stage
from foresail.model.units import MINUTE, format_duration

SOON = 6 * MINUTE
"""A write that is undone within this time was reverted. A later change is a new deployment or a person."""
FIGHT = 3
"""After this many reversals in a row, foresail backs off."""
FIRST_WAIT, LONGEST_WAIT = 2 * MINUTE, 30 * MINUTE
RESPECT = 30 * MINUTE
"""Replicas that someone else added are kept for this long."""


class Grant(NamedTuple):
    """The stage in force, and the condition that says why."""

    stage: Stage
    paused: bool
    condition: Condition


@dataclass(frozen=True)
class Wish:
    """What the decision core wants, and how far it can be trusted."""

    replicas: int
    blind: bool = False
    """Metrics are missing or only just back, so a count that stands still is no evidence of need."""
    lost: bool = False
    """They have been missing for so long that another autoscaler should have its own target back."""
    hold: str = ""
    """Why nothing may be removed yet, if so."""
    backstop: Backstop | None = None


class Ruling(NamedTuple):
    order: Order | None
    reason: str = ""
    """Why less is written than was wished for."""


def grant(workload: Workload, capacity: Capacity, most: int | None, *, writes: bool, paused: bool) -> Grant:
    """Control is earned: by opting in twice, by a maximum and, for `full`, by a capacity that is no guess."""
    stage, owner = workload.spec.stage, workload.owner

    def inactive(stage: Stage, reason: str, message: str, *, paused: bool = False) -> Grant:
        return Grant(stage, paused, Condition("Active", False, reason, message))

    if stage == "observe":
        return inactive(
            stage, "Observing", "Decisions are recorded only. Set the stage to up or full to act."
        )
    if not writes:
        return inactive("observe", "ReadOnly", "The controller may not scale. Start it with --write.")
    if most is None:
        return inactive("observe", "NoMaximum", "Nothing bounds growth. Set scale.max.")
    if paused or workload.paused:
        scope = "The whole controller is paused." if paused else "This workload is paused."
        return inactive(stage, "Paused", scope, paused=True)
    if not workload.current:
        return inactive(
            stage, "ScaledToZero", "Paused until someone raises the count from zero.", paused=True
        )
    how = (
        f"{owner.title} owns the count, so foresail steers it and does not write the count."
        if owner
        else workload.caveat
    )
    if stage == "full" and capacity.basis not in ("stated", "learned"):
        why = (
            "Replicas are only added, since their capacity is neither stated nor learned. Set scale.capacity."
        )
        return Grant("up", False, Condition("Active", True, "CapacityAssumed", f"{why} {how}".strip()))
    if stage == "full" and owner and not owner.loosens:
        how += " None of its targets is on foresail's load signal, so they stay as they are."
    return Grant(stage, False, Condition("Active", True, "Steering" if owner else "Scaling", how))


def stand_back(workload: Workload) -> Order | None:
    """Leave the replicas as they are. Only a loosened target goes back, since nobody is minding it."""
    return _if_new(workload, Order(workload.in_force.replicas))


def rule(workload: Workload, granted: Grant, wish: Wish, memory: Memory, now: float) -> Ruling:
    owner = workload.owner
    if granted.stage == "observe":
        return Ruling(_if_new(workload, Order(owner.least)) if owner else None)
    if granted.paused:
        return Ruling(stand_back(workload))
    if memory.raised and now - memory.overwritten < RESPECT and not wish.hold:
        why = f"someone else added replicas, so nothing is removed for {format_duration(RESPECT)}"
        wish = replace(wish, hold=why)
    ruling = _steer(workload, owner, granted.stage, wish) if owner else _scale(workload, granted.stage, wish)
    if ruling.order and memory.reversals >= FIGHT and now - memory.overwritten < patience(memory):
        return Ruling(stand_back(workload), "not written, since earlier writes keep being reverted")
    return ruling


def _scale(workload: Workload, stage: Stage, wish: Wish) -> Ruling:
    hold = "the stage 'up' removes nothing" if stage == "up" else wish.hold
    if hold and wish.replicas < workload.current:
        return Ruling(None, f"keeping {workload.current}: {hold}")
    return Ruling(_if_new(workload, Order(wish.replicas)))


def _steer(workload: Workload, owner: Owner, stage: Stage, wish: Wish) -> Ruling:
    in_force, reason = owner.in_force, ""
    # A minimum of 1 would take away the other autoscaler's right to scale to zero.
    floor = min(max(wish.replicas, owner.least), owner.most) if wish.replicas > 1 else owner.least
    if wish.blind:
        # Following a count that merely stands still would pin the minimum at the highest peak.
        floor = max(in_force.replicas, floor if wish.replicas > workload.current else 0)
    elif wish.hold and floor < in_force.replicas:
        floor, reason = in_force.replicas, f"keeping the minimum at {in_force.replicas}: {wish.hold}"
    elif wish.replicas > owner.most:
        reason = f"{owner.title} allows at most {owner.most}"
    if stage != "full" or wish.lost or not owner.loosens:
        backstop = None
    else:
        backstop = in_force.backstop if wish.blind or wish.hold else wish.backstop
    return Ruling(_if_new(workload, Order(floor, backstop)), reason)


def _if_new(workload: Workload, order: Order) -> Order | None:
    return None if order == workload.in_force else order


def patience(memory: Memory) -> float:
    """How long to wait before trying again. It doubles with each reversal."""
    return min(FIRST_WAIT << min(max(memory.reversals - FIGHT, 0), 10), LONGEST_WAIT)


def notice(memory: Memory, workload: Workload, now: float) -> Memory:
    """The memory after seeing what is in force, which may be someone else's write."""
    in_force = workload.in_force
    ours, young = memory.written >= memory.overwritten, now - memory.written <= SOON
    if memory.known is None:
        return replace(memory, known=in_force)
    if in_force == memory.known:
        return replace(memory, reversals=0) if memory.reversals and ours and not young else memory
    if workload.written_last:  # its answer was lost, or its leader died before recording it
        return replace(memory, known=in_force, written=now)
    reversals = memory.reversals + 1 if ours and young else 0
    raised = in_force.replicas > memory.known.replicas
    return Memory(in_force, memory.written, now, raised, reversals, workload.writers)


def contest(workload: Workload, memory: Memory, now: float) -> Condition:
    """Whether anything else writes the field that foresail writes."""
    if not memory.overwritten or now - memory.overwritten > LONGEST_WAIT + SOON:
        return Condition("Uncontested", True, "SoleWriter")
    who = memory.writer or "Something else"
    what = f"the settings of {workload.owner.title}" if workload.owner else "the replica count"
    if memory.reversals < FIGHT:
        return Condition("Uncontested", False, "OutsideWrite", f"{who} changed {what}.")
    message = (
        f"{who} keeps reverting {what}, so writes are {format_duration(patience(memory))} apart. "
        "Stop syncing that field: leave it out of the manifest, or have the GitOps tool ignore it."
    )
    return Condition("Uncontested", False, "Reverted", message)
