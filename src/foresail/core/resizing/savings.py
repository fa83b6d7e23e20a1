"""A workload's declared, recommended and applied sizes, and the money between them."""

from collections.abc import Callable
from dataclasses import replace
from statistics import fmean

from foresail.core.resizing.runs import EarlierRuns
from foresail.core.resizing.state import ResizeState, Sizes, sizes_of
from foresail.core.resizing.target import ResizeTarget
from foresail.model.cluster import Node
from foresail.model.pods import CPU, MEMORY, total
from foresail.model.status import PodRequests, PodSize, Savings, Score
from foresail.nodes.costs import Rates
from foresail.nodes.prices import Price, least_sure


def requests_of(
    resize_target: ResizeTarget, state: ResizeState, runs: EarlierRuns, price: Callable[[Node], Price]
) -> PodRequests:
    """Sum up one pod's sizes, priced as a share of the nodes that the workload runs on."""
    workload, prices = resize_target.workload, [price(node) for node in resize_target.hosts]
    nodes = [replace(node, price=own.hourly) for node, own in zip(resize_target.hosts, prices, strict=True)]
    rates, sized = Rates(nodes, resize_target.living), {size.container for size in state.declared}

    def mean(pods: list[Sizes]) -> PodSize:
        each = [
            total({size.resource: size.request} for size in sizes if size.container in sized)
            for sizes in pods
        ]
        return priced(*(fmean(requests.get(key, 0) for requests in each) for key in (CPU, MEMORY)))

    def priced(cpu: float, memory: float) -> PodSize:
        cost = rates.of_workload(workload.ref, {CPU: cpu, MEMORY: memory})
        return PodSize(round(cpu, 6), round(memory), round(cost, 4))

    # What pods really hold: a size that only new ones will get has saved nothing yet.
    declared, held = mean([state.declared]), [sizes_of(pod.spec) for pod in resize_target.living]
    applied = mean(held) if held else declared
    if runs.requests and not held:
        applied = priced(runs.requests.get(CPU, declared.cpu), runs.requests.get(MEMORY, declared.memory))
    return PodRequests(
        declared,
        mean([state.recommended]) if state.recommended else None,
        applied,
        round(runs.pods, 4) if workload.batch else len(held),
        least_sure(prices) if prices else "assumed",
        by_foresail=bool(state.touched),
    )


def savings_of(requests: PodRequests, score: Score | None, *, removes: bool, could_remove: bool) -> Savings:
    """Work out the money of a month. It is negative where foresail adds.

    Args:
        requests: One pod's sizes, with their cost.
        score: The workload's record, if it is long enough to speak for whole days.
        removes: Whether the stage `full` is in force.
        could_remove: Whether its capacity would allow that stage.
    """
    declared, applied = requests.declared.monthly_cost, requests.applied.monthly_cost
    recommended = requests.recommended.monthly_cost if requests.recommended else applied
    saved = requests.pods * (declared - applied) if requests.by_foresail else 0.0
    possible = requests.pods * (applied - recommended)
    if score and score.observed_steps and score.controlled_steps:
        saved += (score.observed_replicas - score.controlled_replicas) * declared
    if score and could_remove and not removes:
        possible += (score.actual_replicas - score.replicas) * recommended
    return Savings(round(saved, 2) + 0.0, round(possible, 2) + 0.0)
