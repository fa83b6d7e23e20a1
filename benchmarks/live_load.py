"""What the live benchmarks share: the image of `live_app.py`, and a load generator for it.

The load is open: requests leave on schedule, whether or not earlier ones have been answered.
"""

import asyncio
import shutil
import socket
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from live_app import PORT

IMAGE = "localhost/python:1"
TIMEOUT = 5.0
"""A request that fails, or has no answer by then, counts as having taken this long."""


def build_image(lab):
    """The archive of IMAGE."""
    (folder := lab.state / "app").mkdir()
    shutil.copy(Path(__file__).with_name("live_app.py"), folder)
    lab.script("python-image.sh", folder)
    return lab.state / "python.tar"


def app_command(cost, startup=0):
    return ["python3", "-S", "/app/live_app.py", str(cost), str(startup)]


def poisson_arrivals(rates, random):
    """Seconds from the start, given the mean requests in each second."""
    seconds = np.repeat(np.arange(len(rates)), random.poisson(rates))
    return np.sort(seconds + random.random(len(seconds)))


def send(times, host, answered=lambda seconds: None, path="/"):
    """The response time of a request sent at each of these Unix times, each on a connection of its own.

    `host()` gives the IP address for the next request. On a lab's private network, call this in a thread of
    `ThreadPoolExecutor(initializer=lab.join)`.
    """
    seconds = np.full(len(times), TIMEOUT)

    async def ask(index):
        loop = asyncio.get_running_loop()
        with socket.socket() as connection, suppress(OSError):
            connection.setblocking(False)
            async with asyncio.timeout(TIMEOUT):
                await loop.sock_connect(connection, (host(), PORT))
                await loop.sock_sendall(connection, f"GET {path} HTTP/1.0\r\n\r\n".encode())
                if b" 200 " in await loop.sock_recv(connection, 4096):
                    # From when it was due, so that a stalled generator cannot hide a slow answer.
                    seconds[index] = min(time.time() - times[index], TIMEOUT)
        answered(seconds[index])

    async def ask_all():
        async with asyncio.TaskGroup() as requests:
            for index, due in enumerate(times):
                await asyncio.sleep(due - time.time())
                requests.create_task(ask(index))

    asyncio.run(ask_all())
    return seconds
