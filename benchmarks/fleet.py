"""Time and memory of each streaming command on generated fleets of 14 days at one minute.

fleet.py [WORKLOADS...]     (default: 1000 10000)
"""

import sys
import tempfile
from pathlib import Path

from measure import timed, write_fleet

COLUMNS = ("load", "capacity", "replicas", "cpu", "memory", "cpu_request", "memory_request")
COMMANDS = {"replay": "--decisions", "forecast": "--output", "rightsize": "--output", "plan": None}


def measure(workloads, folder):
    fleet = write_fleet(folder / "fleet.parquet", workloads, COLUMNS)
    for command, output in COMMANDS.items():
        timing = timed(command, fleet, *([output, folder / "out.parquet"] if output else []))
        print(f"{workloads:,} workloads, {command}: {timing}", flush=True)


if __name__ == "__main__":
    for size in sys.argv[1:] or (1000, 10_000):
        with tempfile.TemporaryDirectory() as name:
            measure(int(size), Path(name))
