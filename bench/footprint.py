"""Time to start, memory at rest, and disk for each span."""

import statistics
import time

from bench import peers
from bench.measuring import fresh_server, print_table, summed_pss, timed
from bench.traces import load

SPANS = 100_000
SIZE = "SELECT pg_database_size(current_database())"
SETTLING_SECONDS = 5  # The worker loads its model client once it is ready.


def _ours():
    with fresh_server() as server:
        starts = []
        for _ in range(3):
            server.stop()
            starts.append(timed(server.start)[0])
        time.sleep(SETTLING_SECONDS)
        memory = summed_pss(set(server.processes()) - set(server.processes("postgres")))
        ((empty,),) = server.sql(SIZE)
        load(server, SPANS)
        time.sleep(SETTLING_SECONDS)
        return statistics.median(starts), memory, (server.sql(SIZE)[0][0] - empty) / SPANS


def measure(with_peers):
    formats = {
        "Start to ready, the second time": lambda seconds: f"{seconds:.1f} s",
        "Memory at rest": lambda size: f"{size / 1e6:.0f} MB",
        "Disk for a span": lambda size: f"{size / 1000:.2f} kB",
    }
    columns = {"Evals": _ours()}
    for peer, name in peers.NAMES.items() if with_peers else ():
        report = peers.ingest(peer)
        columns[name] = peers.second_start(peer), report["idle_pss"], report["disk_bytes_per_span"]
    rows = zip(formats.items(), *columns.values(), strict=True)
    print_table(["", *columns], ([name, *map(shown, row)] for (name, shown), *row in rows))
