"""Usage: python3 -S live_app.py COST STARTUP [WORKERS]

The service that the live benchmarks scale. After STARTUP seconds it listens on port 8080, and answers one
request at a time in each worker. Each costs COST seconds of CPU, its overhead included, on any machine.
"""

import os
import signal
import socket
import sys
import time

PORT = 8080
DRAIN = 2
"""Seconds for which it serves on after SIGTERM, since routes to it are withdrawn only then."""


def serve(cost, workers=1):
    listener = socket.create_server(("", PORT), backlog=1024)
    for _ in range(workers - 1):
        if not os.fork():
            break
    due = time.process_time()
    while True:
        with listener.accept()[0] as connection:
            try:
                if connection.recv(4096) and is_waiting(connection):
                    due += cost
                    while time.process_time() < due:
                        pass
                    connection.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n")
            except OSError:
                pass


def is_waiting(connection):
    """A client that has given up costs nothing more."""
    try:
        return bool(connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT))
    except BlockingIOError:
        return True


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: signal.alarm(DRAIN))
    signal.signal(signal.SIGALRM, lambda *_: sys.exit())
    time.sleep(float(sys.argv[2]))
    serve(float(sys.argv[1]), *map(int, sys.argv[3:]))
