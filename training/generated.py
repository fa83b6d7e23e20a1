"""Generated load for training: many kinds of service, none of them real.

    load = generate(np.random.default_rng(0), step=60, days=14)

A series is a base (people, a steady daemon, or nothing) with scheduled jobs, spikes and on/off regimes laid
over it, then the accidents of real metrics: ceilings, counting noise, outages and gaps.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

Floats = NDArray[np.float64]
MINUTE, HOUR, DAY = 60, 3600, 86400
SCHEDULES = MINUTE * np.array([2, 3, 5, 5, 10, 10, 15, 15, 20, 30, 30, 60, 60, 60, 120, 180, 240, 360, 720])
KINDS = {"people": 0.36, "steady": 0.24, "bursts": 0.14, "switching": 0.14, "scheduled": 0.12}


def generate(rng: np.random.Generator, step: float, days: float, kind: str | None = None) -> Floats:
    """Load at one row every `step` seconds: never negative, NaN in gaps, its 99th percentile about 1.

    Row 0 falls at a random time of the week. `kind` is "cyclic" or one of KINDS, by default drawn from those.
    """
    draw = Draw(rng, step, int(days * DAY / step))
    load = getattr(draw, kind or rng.choice(list(KINDS), p=list(KINDS.values())))()
    return normalised(draw.accidents(np.maximum(load, 0))).round(9)


def normalised(load: Floats) -> Floats:
    """With its 99th percentile at 1, unless nearly all of it is idle."""
    return load / max(np.nanquantile(load, 0.99), 0.02 * np.nanmax(load), 1e-9)


class Draw:
    """The random parts of one series."""

    def __init__(self, rng: np.random.Generator, step: float, rows: int) -> None:
        self.rng, self.step, self.rows = rng, step, rows
        self.times = step * (np.arange(rows) + rng.integers(int(7 * DAY / step)))

    # Kinds of service.

    def people(self) -> Floats:
        load = self.calendar() * self.drift(self.spread(0.02, 0.35)) * self.shifts(0.25)
        if self.chance(0.35):
            load = load + self.spread(0.03, 1.5) * self.spikes() * (load if self.chance(0.6) else 1)
        if self.chance(0.3):
            load = load + self.spread(0.02, 1) * self.jobs() * (load if self.chance(0.5) else 1)
        if self.chance(0.15):
            load = load * (1 + self.spread(0.3, 5) * self.crowds())
        if self.chance(0.35):
            load = load * self.habits()
        if self.chance(0.6):
            return self.counted(load * self.noise(self.spread(0.003, 0.1)), self.spread(10, 30000))
        return load * self.noise(self.spread(0.004, 0.35))

    def steady(self) -> Floats:
        load = (1 + self.spread(0.01, 0.5) * self.calendar()) * self.drift(self.spread(0.003, 0.2))
        if self.chance(0.4):
            load = load * self.habits()
        load = load * self.shifts(0.5) * self.noise(self.spread(0.004, 0.3))
        for _ in range(self.rng.integers(3)):
            load = load + self.spread(0.04, 6) * self.jobs()
        for _ in range(self.rng.integers(3)):
            load = load + self.spread(0.04, 4) * self.spikes()
        if self.chance(0.2):
            load = load + self.spread(0.2, 5) * self.crowds() * self.noise(self.spread(0.02, 0.5))
        return load

    def bursts(self) -> Floats:
        rate = self.calendar() ** self.rng.uniform(0, 1.5) * self.drift(self.spread(0.1, 1.2))
        rate = rate * self.noise(self.spread(0.2, 1.2))
        if self.chance(0.4):
            rate = rate * self.regime()
        if self.chance(0.6):
            rate = rate * self.spread(0.01, 1) + self.spread(0.5, 10) * self.spikes()
        return self.counted(rate, self.spread(0.2, 50)) if self.chance(0.7) else rate

    def switching(self) -> Floats:
        on = self.regime()
        if self.chance(0.5):
            on = on * self.regime(self.spread(3 * HOUR, 4 * DAY))
        if self.chance(0.3):
            on = on * (1 - self.rng.uniform(0.3, 1) * np.minimum(self.jobs(), 1))
        busy = on * self.noise(self.spread(0.003, 0.5)) * self.drift(self.spread(0.003, 0.4))
        if self.chance(0.4):
            busy = np.minimum(busy, self.rng.uniform(0.6, 1) * self.noise(0.004))
        rest = self.spread(0.002, 0.6) * self.noise(self.spread(0.01, 0.4)) if self.chance(0.7) else 0
        return busy + rest + (self.spread(0.05, 1) * self.spikes() if self.chance(0.4) else 0)

    def scheduled(self) -> Floats:
        if self.chance(0.12):  # a script that steps through the same levels
            levels = self.rng.uniform(0.05, 1, self.rng.integers(2, 12)).repeat(int(self.spread(1, 30)))
            return np.resize(levels, self.rows) * self.noise(self.spread(0.0003, 0.1))
        load = sum(self.spread(0.2, 1) * self.jobs() for _ in range(self.rng.integers(1, 4)))
        if self.chance(0.4):
            load = load * self.calendar()
        rest = self.spread(0.003, 0.5) * self.noise(self.spread(0.01, 0.6)) if self.chance(0.8) else 0
        load = load * self.noise(self.spread(0.003, 0.3)) + rest
        return (load + (self.spread(0.05, 1) * self.spikes() if self.chance(0.5) else 0)) * self.shifts(0.2)

    def cyclic(self) -> Floats:
        """Batch rounds, games and load generators: a cycle that keeps to no clock, and may change or end."""
        load = self.cycle()
        if self.chance(0.25):
            at = self.rng.integers(self.rows)
            load[at:] = self.cycle()[at:] * self.spread(0.4, 2.5) if self.chance(0.6) else load.min()
        load = load * self.drift(self.spread(0.001, 0.15))
        if self.chance(0.25):
            load = load + self.spread(0.05, 1) * self.spikes()
        if self.chance(0.35):
            return self.counted(load, self.spread(10, 5000))
        return load * self.noise(self.spread(0.001, 0.2))

    def cycle(self) -> Floats:
        """Stairs, ramps or a wave, with a period of a few rows to several hundred."""
        rng, period = self.rng, self.spread(4, min(750, self.rows / 5))
        phase = (np.arange(self.rows) / (round(period) if self.chance(0.6) else period) + rng.random()) % 1
        levels, style = rng.random(int(self.spread(2, 13))), rng.random()
        if self.chance(0.5):
            levels = np.r_[np.sort(levels[::2]), np.sort(levels[1::2])[::-1]]
        edges = np.sort(rng.random(len(levels))) if self.chance(0.6) else np.arange(len(levels)) / len(levels)
        if style < 0.45:
            shape = levels[np.searchsorted(edges, phase) - 1]
        elif style < 0.8:
            shape = np.interp(phase, edges, levels.round() if self.chance(0.4) else levels, period=1)
        else:
            shape = np.sin(np.pi * phase) ** self.spread(1, 8)
        return self.spread(0.02, 1.5) + self.smooth(shape, self.step * self.spread(0.05, 2))

    # Slow shapes.

    def calendar(self) -> Floats:
        """A daily shape that peaks near 1, with weekends, holidays, and days that run early or late."""
        rng = self.rng
        day = (self.times // DAY).astype(int)
        late = self.spread(30, 2400) * self.wander(DAY / 2)
        phase = ((self.times + late) % DAY / MINUTE).astype(int) % 1440
        load = self.day_shape()[phase]
        off = rng.random(day[-1] + 1) < 0.02
        if self.chance(0.55):
            off |= np.arange(len(off)) % 7 >= 5
        other = self.day_shape()[phase] if self.chance(0.2) else load
        rest = self.smooth(off[day].astype(float), 1.5 * HOUR)
        depth = rng.uniform(0.05, 0.7) if self.chance(0.4) else rng.uniform(0.7, 1.25)
        return load * (1 - rest) + other * depth * rest

    def day_shape(self) -> Floats:
        rng, hours = self.rng, np.arange(1440) / 60
        style = rng.random()
        if style < 0.05:
            shape = hours / 24
        elif style < 0.5:
            edge = self.spread(0.03, 1.5)
            opens, closes = rng.uniform(4, 9), rng.uniform(15, 22)
            shape = (1 + np.tanh((hours - opens) / edge)) * (1 + np.tanh((closes - hours) / edge)) / 4
        else:
            shape = (0.5 - 0.5 * np.cos(2 * np.pi * hours / 24)) ** self.spread(0.5, 4)
        for _ in range(rng.integers(7)):
            away = (hours - rng.uniform(0, 24) + 12) % 24 - 12
            bump = np.exp(-(np.abs(away / self.spread(0.1, 3)) ** rng.uniform(1, 3)))
            shape = shape * (1 + rng.uniform(-0.4, 0.7) * bump)
        trough = self.spread(0.01, 0.7)
        return np.roll(trough + (1 - trough) * shape / shape.max(), rng.integers(-180, 180))

    def habits(self) -> Floats:
        """A factor near 1 with fine detail that repeats exactly: the sum of many small timers."""
        period = max(2, round(self.rng.choice([5 * MINUTE, 15 * MINUTE, HOUR, HOUR, DAY, DAY]) / self.step))
        detail = self.rng.standard_normal(period) * self.rng.lognormal(0, 0.6, period)
        detail = self.smooth(detail, self.step * self.spread(0.2, 8))
        return np.exp(
            self.spread(0.004, 0.12) * np.resize((detail - detail.mean()) / detail.std(), self.rows)
        )

    def drift(self, size: float) -> Floats:
        slow = self.wander(self.spread(6 * HOUR, 5 * DAY))
        quick = self.smooth(self.wander(self.spread(10 * MINUTE, 3 * HOUR)), self.spread(30, 1200))
        growth = self.rng.normal(0, 0.015) * np.arange(self.rows) * self.step / DAY * self.chance(0.3)
        return np.exp(size * (slow + self.spread(0.1, 1) * quick) + growth)

    def shifts(self, chance: float) -> Floats:
        """Releases and migrations: the level changes and stays, or creeps back."""
        level = np.zeros(self.rows)
        for _ in range(self.rng.integers(1, 5) if self.chance(chance) else 0):
            at = self.rng.integers(self.rows)
            lasts = self.spread(0.3 * DAY, 100 * DAY) / self.step
            level[at:] += (
                self.rng.normal() * self.spread(0.08, 1) * np.exp(-np.arange(self.rows - at) / lasts)
            )
        return np.exp(level)

    # Events.

    def jobs(self) -> Floats:
        """A job of height about 1 that recurs: by the clock, or a fixed time after its last run."""
        rng, style = self.rng, self.rng.random()
        if style < 0.55:
            period = rng.choice(SCHEDULES[self.step < SCHEDULES] if self.step < HOUR else [6 * HOUR])
        else:
            period = DAY if style < 0.8 else 7 * DAY if style < 0.83 else self.step * self.spread(2.2, 150)
        starts = np.arange(-rng.random(), self.rows * self.step / period) * period / self.step
        if self.chance(0.4):
            jitter = rng.normal(0, min(self.spread(0.1, 4), 0.1 * period / self.step), len(starts))
            starts = starts + (0.4 * np.cumsum(jitter) if self.chance(0.3) else jitter)
        if self.chance(0.25):
            starts = starts[rng.random(len(starts)) > self.spread(0.02, 0.5)]
        width = self.spread(0.5, max(0.6, min(0.7 * period, 5 * HOUR) / self.step))
        widths = width * rng.lognormal(0, self.spread(0.01, 0.5), len(starts))
        heights = rng.lognormal(0, self.spread(0.01, 0.6), len(starts))
        return self.events(starts, widths, heights) * self.drift(self.spread(0.003, 0.3))

    def spikes(self, every: float | None = None) -> Floats:
        """Unscheduled events that cluster in time, of much the same height or heavy-tailed."""
        rng = self.rng
        rate = np.exp(rng.uniform(0, 2) * self.wander(self.spread(HOUR, 3 * DAY)))
        if self.chance(0.4):
            rate = rate * self.calendar() ** 2
        every = every or self.spread(12, 2500)
        starts = np.flatnonzero(rng.random(self.rows) < rate / rate.mean() / every) + rng.random()
        if self.chance(0.5):
            echoes = np.repeat(starts, rng.geometric(rng.uniform(0.25, 0.9), len(starts)) - 1)
            starts = np.r_[starts, echoes + rng.exponential(self.spread(3, 60), len(echoes))]
        widths = self.spread(0.4, min(12, every / 8)) * rng.lognormal(0, rng.uniform(0, 1), len(starts))
        heights = rng.lognormal(
            0, self.spread(0.03, 0.3) if self.chance(0.3) else rng.uniform(0.4, 1.2), len(starts)
        )
        return self.events(starts, widths, heights)

    def crowds(self) -> Floats:
        """Broadcasts, sales and load tests: hours of extra load that build up and ebb."""
        load = np.zeros(self.rows)
        hour = self.rng.uniform(0, DAY) if self.chance(0.5) else None
        length = self.spread(20 * MINUTE, 6 * HOUR) / self.step
        for at in self.rng.uniform(
            0, self.rows, 1 + self.rng.poisson(self.spread(0.1, 1.5) * self.rows * self.step / DAY)
        ):
            if hour is not None:
                at = (at * self.step // DAY * DAY + hour + self.rng.normal(0, HOUR / 2)) / self.step
            load[max(0, int(at)) : max(0, int(at + 1 + length * self.rng.lognormal(0, 0.4)))] += (
                self.rng.lognormal(-0.3, 0.6)
            )
        ramp = length * self.step * self.spread(0.01, 0.4)
        return self.smooth(self.smooth(load, ramp), ramp / 2)

    def regime(self, typical: float | None = None) -> Floats:
        """On (about 1) and off (0) for heavy-tailed lengths of time."""
        rng = self.rng
        on = typical / self.step if typical else self.spread(2, 200)
        off = on * self.spread(0.15, 8)
        count = 2 * int(self.rows / (on + off) + 4)
        lengths = np.tile([on, off], count // 2) * rng.lognormal(0, rng.uniform(0.2, 1.6), count)
        heights = np.tile([1.0, 0.0], count // 2) * rng.lognormal(0, self.spread(0.003, 0.7), count)
        edges = np.cumsum(lengths) - rng.random() * lengths[:2].sum()
        return self.averaged(np.r_[-1e9, edges], heights)

    def events(self, starts: Floats, widths: Floats, heights: Floats) -> Floats:
        """Boxes that begin and end within rows, perhaps with a slow rise or a decaying tail."""
        change = np.zeros(self.rows + 2)
        for edge, height in ((starts, heights), (starts + widths, -heights)):
            edge = np.clip(edge, 0, self.rows)
            row, part = edge.astype(int), edge % 1
            change += np.bincount(row, height * (1 - part), self.rows + 2)
            change += np.bincount(row + 1, height * part, self.rows + 2)
        load = np.cumsum(change)[: self.rows].round(9)
        if len(starts) and self.chance(0.45):
            tail = self.step * np.median(widths) * self.spread(0.1, 2)
            load = np.maximum(load * self.chance(0.5), self.smooth(load, tail))
        return load

    def averaged(self, edges: Floats, heights: Floats) -> Floats:
        """The mean in each row of a level that is `heights[i]` between `edges[i]` and `edges[i + 1]`."""
        edges = np.maximum(edges, 0)
        area = np.r_[0, np.cumsum(np.diff(edges) * heights)]
        return np.diff(np.interp(np.arange(self.rows + 1), edges, area)).round(9)

    # Noise and faults.

    def noise(self, size: float) -> Floats:
        """A factor near 1: white and correlated, perhaps heavy-tailed or skewed, calmer at some times."""
        rng = self.rng
        shocks = rng.standard_normal(self.rows)
        if self.chance(0.45):
            shocks *= np.exp(rng.uniform(0.1, 0.55) * rng.standard_normal(self.rows))
        elif self.chance(0.3):  # bounded, or one of two values
            shocks = np.tanh(self.spread(0.7, 10) * (shocks - rng.uniform(0, 1.3)))
            shocks -= shocks.mean()
        if self.chance(0.25):
            shocks = np.where(shocks > 0, shocks, shocks * self.spread(0.25, 4))
        if self.chance(0.5):
            shocks *= np.exp(rng.uniform(0.1, 0.5) * self.wander(self.spread(20 * self.step, 2 * DAY)))
        keep = rng.uniform(-0.3, 0.97) if self.chance(0.75) else 0
        noise = lfilter([np.sqrt(1 - keep**2)], [1, -keep], shocks / shocks.std())
        if self.chance(0.4):
            noise = 0.7 * noise + self.spread(0.2, 1) * rng.standard_normal(self.rows)
        if self.chance(0.15):  # a rate() over several scrapes
            width = rng.integers(2, 6)
            noise = lfilter(np.ones(width) / np.sqrt(width), [1], noise)
        return np.exp(np.clip(size * noise, -5, 3.5))

    def counted(self, rate: Floats, mean: float) -> Floats:
        """Arrivals at `mean` a row on average."""
        unit = max(rate.mean(), 1e-9) / mean
        return self.rng.poisson(np.maximum(rate, 0) / unit) * unit

    def accidents(self, load: Floats) -> Floats:
        rng = self.rng
        if self.chance(0.25):  # a new client or release makes it rougher, for a while or for good
            at = rng.integers(self.rows)
            rough = slice(at, at + int(self.spread(3 * HOUR, 10 * DAY) / self.step))
            if self.chance(0.4):
                load[rough] *= self.noise(self.spread(0.08, 0.6))[rough]
            else:
                load[rough] *= 1 + self.spread(0.15, 2) * self.spikes(self.spread(6, 100))[rough]
        if self.chance(0.1):
            load = np.minimum(
                load, np.quantile(load, rng.uniform(0.7, 0.995)) * self.noise(0.005) + 1e-3 * load.max()
            )
        if self.chance(0.07):  # a coarse gauge
            unit = self.spread(0.03, 0.7) * load.mean() + 1e-9
            load = np.round(load / unit) * unit
        if self.chance(0.15):
            load = load * (1 - np.minimum(self.spread(0.2, 2) * self.spikes(), 1))
        for _ in range(rng.integers(1, 4) if self.chance(0.25) else 0):
            outage = self.stretch(8 * HOUR)
            load[outage] *= rng.uniform(0, 0.3) * self.chance(0.5)
            if self.chance(0.3):  # the backlog arrives at once
                load[outage.stop : outage.stop + rng.integers(1, 6)] *= rng.uniform(1, 2.5)
        if self.chance(0.08):  # launched or retired part of the way through
            at = rng.integers(self.rows // 5, self.rows * 4 // 5)
            load[slice(at) if self.chance(0.6) else slice(at, None)] *= self.spread(0.003, 0.2)
        for _ in range(rng.integers(1, 8) if self.chance(0.2) else 0):
            load[self.stretch(6 * HOUR)] = np.nan
        return load

    # Plain draws.

    def stretch(self, longest: float) -> slice:
        at = int(self.rng.integers(1, self.rows))
        return slice(at, at + min(int(self.spread(1, 1 + longest / self.step)), self.rows // 10))

    def wander(self, memory: float) -> Floats:
        """Noise of variance 1 that forgets in `memory` seconds."""
        keep = np.exp(-self.step / memory)
        shocks = self.rng.standard_normal(self.rows) * np.sqrt(1 - keep**2)
        shocks[0] = self.rng.standard_normal()
        return lfilter([1], [1, -keep], shocks)

    def smooth(self, values: Floats, memory: float) -> Floats:
        keep = np.exp(-self.step / memory)
        return lfilter([1 - keep], [1, -keep], values - values[0]) + values[0]

    def spread(self, low: float, high: float) -> float:
        """Uniform in the logarithm."""
        return float(low * (high / low) ** self.rng.random())

    def chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)
