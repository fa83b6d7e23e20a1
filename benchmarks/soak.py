"""Two real controllers, on a real control plane and Prometheus, under random faults.

    python benchmarks/soak.py [--minutes 60] [--seed 0]

The elder is never killed, so that its memory can be followed; the younger is killed and restarted.
Every write passes a proxy, and is judged afterwards against the load that was really offered.
"""

import argparse
import math
import random
import signal
import sys
import threading
import time
from bisect import bisect
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from live.lab import faults, services
from live.lab.controllers import EXACT, Process, Proxy, Room, install

from foresail.control.inquiry import audit
from foresail.control.journal import FILE, Journal

STEP, WINDOW, RECOVERY, LEASE = 2, 8, 10, 8
CAPACITY, LEAST, MOST = 100, 2, 12
WORKLOADS = {
    "auto": ("full", {"policy": "auto", "startup": "4s"}),
    "exact": ("full", EXACT),
    "steered": ("full", EXACT),
    "adding": ("up", EXACT),
    "watched": ("observe", {"policy": "auto"}),
}
MIB = 2**20


def need(name, at):
    """In replicas. Generated: a wave for each workload, of 4 to 8 minutes."""
    return 5.5 + 3 * math.sin(2 * math.pi * at / (240 + 60 * list(WORKLOADS).index(name)))


class Soak(ExitStack):
    def __init__(self, seed):
        super().__init__()
        self.random, self.lab = random.Random(seed), self.enter_context(services.Lab())
        self.cluster = services.kubernetes_with_fake_nodes(self.lab, 2, HPA_SYNC="15s")
        install(self.cluster)
        self.traffic, stop = self.enter_context(faults.Traffic()), threading.Event()
        self.callback(stop.set)
        threading.Thread(target=self._offer, args=(stop,), daemon=True).start()
        self.prometheus = services.prometheus(self.lab, targets=[self.traffic.address])
        self.room = self.enter_context(Room(self.cluster, "default"))
        for name, (stage, scale) in WORKLOADS.items():
            self.room.deployment(name, replicas=6)
            scale = scale | {"capacity": CAPACITY, "min": LEAST, "max": MOST}
            scale |= {"recovery": RECOVERY, "shrink_window": 0}  # so that no guard hides a wrong reading
            self.room.autoscaler(name, stage, scale, signals={"load": self.traffic.query(name, WINDOW)})
        self.room.hpa("steered", least=LEAST, most=MOST)
        self.proxies = [self.enter_context(Proxy(self.cluster, self.lab.state)) for _ in range(2)]
        self.disk = self.enter_context(faults.small_disk(self.lab.state / "disk"))
        self.elder = self._start(0, self.disk / "state")
        self.younger = self._start(1)
        self.blind, self.faults, self.replayed, self.different = [], Counter(), 0, 0

    def _offer(self, stop):
        while True:
            self.traffic.set(**{name: CAPACITY * need(name, time.time()) for name in WORKLOADS})
            if stop.wait(1):
                return

    def _start(self, number, state=None):
        options = {"step": STEP, "rate-window": WINDOW, "lease-duration": LEASE, "since": "1h"}
        options |= {"prometheus": self.prometheus, "state-limit": "1Mi"}
        words = [f"--{key}={value}" for key, value in options.items()]
        folder = self.lab.state / f"controller-{number}"
        process = Process(self.proxies[number].kubeconfig, folder, "--write", *words, state=state)
        self.enter_context(process)
        services.eventually(lambda: process.get("readyz").is_success, 300, every=1)
        return process

    def choices(self):
        """Each fault, with its weight."""
        lab, proxy = self.lab, self.random.choice(self.proxies)
        return {
            "Prometheus down": (
                2,
                self._blind(faults.killed(lab, "prometheus", f"{self.prometheus}/-/ready")),
            ),
            "Prometheus hangs": (3, self._blind(faults.frozen(lab.pid("prometheus")))),
            "Prometheus stale": (3, self._blind(faults.not_scraping(lab))),
            "API server killed": (1, faults.killed(lab, "apiserver", f"{self.cluster.server}/readyz")),
            "409": (2, faults.answering(proxy, 409, lambda method, _: method != "GET")),
            "410": (2, self._expired(proxy)),
            "429": (2, faults.answering(proxy, 429, lambda *_: random.random() < 0.5)),
            "elder frozen": (3, faults.frozen(self.elder.process.pid)),
            "younger killed": (2, self._restart(corrupt=False)),
            "state corrupted": (1, self._restart(corrupt=True)),
            "disk full": (2, faults.full(self.disk)),
        }

    def suffer(self):
        choices = self.choices()
        untried = [name for name in choices if name not in self.faults]
        name = self.random.choices(names := untried or list(choices), [choices[one][0] for one in names])[0]
        with choices[name][1]:
            time.sleep(self.random.uniform(5, 25))
        self.faults[name] += 1
        return name

    @contextmanager
    def _blind(self, fault):
        with fault:
            began = time.time()
            yield
            self.blind.append((began, time.time()))

    @contextmanager
    def _expired(self, proxy):
        with faults.answering(proxy, 410, lambda _, path: "watch=1" in path):
            proxy.expire_watches()
            yield

    @contextmanager
    def _restart(self, corrupt):
        self.younger.end(signal.SIGKILL)
        self.audit(self.younger)
        if corrupt:
            for file in self.younger.state.glob(f"{FILE}*"):
                file.write_bytes(self.random.randbytes(file.stat().st_size))
        yield
        self.younger = self._start(1)

    def audit(self, process):
        for one in audit(Journal(process.state)):
            self.replayed += one.replayed
            self.different += one.different

    def verdicts(self):
        """Each write of a count or a minimum, as `safe` or as what was wrong with it."""
        writes = [(write, proxy) for proxy in self.proxies for write in proxy.accepted]
        counts, holder = dict.fromkeys(WORKLOADS, 6) | {"steered": LEAST}, None
        for write, proxy in sorted(writes, key=lambda pair: pair[0].time):
            spec, name = write.body.get("spec", {}), write.path.removesuffix("/scale").rpartition("/")[2]
            if "holderIdentity" in spec:
                holder = proxy
            elif count := spec.get("replicas", spec.get("minReplicas")):
                yield self._judge(write, name, counts[name], count, proxy is holder)
                counts[name] = count

    def _judge(self, write, name, before, after, leading):
        # A rate trails the load by its window, and a write may wait out a refusal.
        least_need = min(need(name, write.time - age) for age in range(WINDOW + 2 * STEP + 1))
        began, ended = self.blind[index - 1] if (index := bisect(self.blind, (write.time,))) else (0, 0)
        wrongs = {
            "without the Lease": not leading,
            "out of bounds": not LEAST <= after <= MOST,
            "while observing": WORKLOADS[name][0] == "observe",
            "past an HPA": name == "steered" and write.path.endswith("/scale"),
            "removed in the stage up": after < before and WORKLOADS[name][0] == "up",
            "removed what the load needed": after < before and after < 0.98 * least_need,
            "removed while blind": after < before and began + WINDOW / 2 + 2 * STEP < write.time < ended,
        }
        if wrong := [what for what, true in wrongs.items() if true]:
            print(f"UNSAFE at {write.time:.0f}: {name} from {before} to {after}, {', '.join(wrong)}")
            return "unsafe"
        return "removed" if after < before else "added"


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Soak(arguments.seed) as soak:
        began, samples = time.monotonic(), []
        while (minutes := (time.monotonic() - began) / 60) < arguments.minutes:
            time.sleep(soak.random.uniform(15, 60))
            memory = soak.elder.metric("process_resident_memory_bytes") / MIB
            journal = (soak.elder.state / FILE).stat().st_size / MIB
            folder = soak.elder.metric("foresail_journal_bytes") / MIB
            samples.append((minutes, memory, journal, folder))
            verdicts = dict(Counter(soak.verdicts()))
            print(f"{minutes:5.1f} min {memory:6.1f} MiB, journal {journal:.2f} MiB, {verdicts}", end=", ")
            print(f"then: {soak.suffer()}", flush=True)
        return report(soak, np.array(samples), time.monotonic() - began)


def report(soak, samples, seconds):
    steps, cpu = map(soak.elder.metric, ("foresail_steps_total", "process_cpu_seconds_total"))
    soak.audit(soak.younger)
    verdicts, late = Counter(soak.verdicts()), samples[len(samples) // 4 :]
    crashes = sum("traceback" in line for one in (soak.elder, soak.younger) for line in one.log)
    print(f"{seconds / 60:.0f} minutes, {steps:,.0f} steps of the elder at {cpu / seconds:.1%} of a core")
    print(f"{soak.faults.total()} faults: {dict(soak.faults)}")
    print(f"Writes: {verdicts['added']} added, {verdicts['removed']} removed, {verdicts['unsafe']} unsafe")
    print(f"Memory after the first quarter: {late[:, 1].min():.1f} to {late[:, 1].max():.1f} MiB")
    print(f"Journal at most {samples[:, 2].max():.2f} MiB of 1; with its log, {samples[:, 3].max():.2f} MiB")
    print(f"Journal replayed: {soak.replayed:,} decisions, {soak.different} different; {crashes} tracebacks")
    return bool(verdicts["unsafe"] or soak.different or crashes)


if __name__ == "__main__":
    sys.exit(main())
