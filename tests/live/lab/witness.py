"""Usage: python3 -S witness.py WORK REST

Works for WORK seconds of CPU and rests for REST, over and over, and notes each of its own waits for a CPU.
They come from the scheduler's accounting, which owes nothing to the agent's probe. SIGTERM prints them.
"""

import json
import os
import signal
import sys
import time


def witness(work, rest, waits):
    schedstat = os.open("/proc/thread-self/schedstat", os.O_RDONLY)
    _, waited, slices = map(int, os.pread(schedstat, 100, 0).split())
    while True:
        time.sleep(rest)
        due = time.thread_time() + work
        while True:
            _, total, count = map(int, os.pread(schedstat, 100, 0).split())
            if new := count - slices:
                waits += [(time.monotonic(), (total - waited) / new / 1e9)] * new
                waited, slices = total, count
            if time.thread_time() >= due:
                break


if __name__ == "__main__":
    noted = []
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(print(json.dumps(noted))))
    witness(float(sys.argv[1]), float(sys.argv[2]), noted)
