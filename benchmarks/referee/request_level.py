"""Request-by-request simulations in SimPy, which share nothing with foresail's model of response time."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import simpy


@dataclass
class Tier:
    """A service: replicas that each queue alone, and are picked at random."""

    service_time: float
    variation: float = 0.0
    workers: int = 1
    replicas: int = 1
    calls: Sequence["Tier"] = ()
    queues: list[simpy.Resource] = field(default_factory=list)

    def serve(self, env: simpy.Environment, dice: random.Random) -> Iterator[simpy.Event]:
        self.queues = self.queues or [simpy.Resource(env, self.workers) for _ in range(self.replicas)]
        spread = self.variation**2
        with dice.choice(self.queues).request() as turn:
            yield turn
            yield env.timeout(self.service_time * (dice.gammavariate(1 / spread, spread) if spread else 1))
        for callee in self.calls:
            yield from callee.serve(env, dice)


def response_times(front: Tier, rates: Sequence[float], step: float, seed: int = 0) -> list[np.ndarray]:
    """For each row of Poisson arrivals, the response times of the requests that arrived in it."""
    env, dice, rows = simpy.Environment(), random.Random(seed), [[] for _ in rates]

    def request(row: int) -> Iterator[simpy.Event]:
        began = env.now
        yield from front.serve(env, dice)
        rows[row].append(env.now - began)

    def arrive() -> Iterator[simpy.Event]:
        for row, rate in enumerate(rates):
            while (gap := dice.expovariate(rate)) < (row + 1) * step - env.now:
                yield env.timeout(gap)
                env.process(request(row))
            yield env.timeout((row + 1) * step - env.now)

    env.process(arrive())
    env.run()
    return [np.array(row) for row in rows]


def run_queue_waits(busy: float, service_time: float, turn: float, count: int, seed: int = 0) -> np.ndarray:
    """How long each waking thread waits for one core that is shared round robin."""
    env, dice, waits = simpy.Environment(), random.Random(seed), []
    core = simpy.Resource(env)

    def thread(work: float) -> Iterator[simpy.Event]:
        woke, first = env.now, True
        while work > 0:
            with core.request() as running:
                yield running
                if first:
                    waits.append(env.now - woke)
                yield env.timeout(min(turn, work))
            work, first = work - turn, False

    def arrive() -> Iterator[simpy.Event]:
        for _ in range(count):
            yield env.timeout(dice.expovariate(busy / service_time))
            env.process(thread(service_time * dice.gammavariate(4, 1 / 4)))

    env.process(arrive())
    env.run()
    return np.array(waits)
