"""Runs a command, and delays its standard streams. Usage: slow-link.py ROUND_TRIP_MILLISECONDS COMMAND..."""

import os
import queue
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import BinaryIO


def carry(source: int, target: BinaryIO, seconds: float) -> None:
    on_the_way: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

    def take() -> None:
        with suppress(OSError):
            while chunk := os.read(source, 1 << 16):
                on_the_way.put((time.monotonic() + seconds, chunk))
        on_the_way.put((0, b""))

    threading.Thread(target=take, daemon=True).start()
    with suppress(OSError), target:
        for due, chunk in iter(on_the_way.get, (0, b"")):
            time.sleep(max(due - time.monotonic(), 0))
            target.write(chunk)
            target.flush()


if __name__ == "__main__":
    server = subprocess.Popen(sys.argv[2:], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert server.stdin and server.stdout
    each_way = float(sys.argv[1]) / 2000
    threading.Thread(target=carry, args=(0, server.stdin, each_way), daemon=True).start()
    carry(server.stdout.fileno(), sys.stdout.buffer, each_way)
    os._exit(0)
