import statistics
import tempfile
import time
from contextlib import contextmanager

from tests.support.live import LiveServer


@contextmanager
def fresh_server(**environment):
    """`evals-site up` with default settings, on an empty data folder."""
    with tempfile.TemporaryDirectory() as folder, LiveServer(folder, environment) as server:
        server.start()
        server.bootstrap()
        yield server


def timed(action):
    began = time.perf_counter()
    result = action()
    return time.perf_counter() - began, result


def median_seconds(action, times):
    return statistics.median(timed(action)[0] for _ in range(times))


def print_table(heads, rows):
    print("| " + " | ".join(heads) + " |\n" + "|---" * len(heads) + "|", flush=True)
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
