"""Working through a fleet on every core, holding only a few workloads at a time."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
Progress = Callable[[int, int], None]
"""Told how many are done, and of how many."""


def in_parallel(
    work: Callable[[Item], Result], items: Iterable[Item], total: int, progress: Progress | None = None
) -> Iterator[Result]:
    """Results in the items' order. Threads suffice, since kernels release the interpreter's lock."""
    for done, result in enumerate(_ahead(work, items), start=1):
        if progress:
            progress(done, total)
        yield result


def _ahead(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    running: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(cores) as pool:
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > 2 * cores:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
