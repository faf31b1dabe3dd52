"""Span intake until queryable, the reads that follow it, and what a crash loses."""

import time
from itertools import cycle

import httpx

from bench import kit, peers
from bench.measuring import fresh_server, median_seconds, print_table
from bench.peers import SPANS
from tests.support.live import wait_for

TOTALS = {
    "calls": "spans",
    "modelCalls": "model_calls",
    "errors": "error_spans",
    "inputTokens": "input_tokens",
    "outputTokens": "output_tokens",
    "cacheReadTokens": "cached_input_tokens",
    "turnCount": "traces",
}
BACKLOG = """SELECT 1 FROM traces_unfinished
    UNION ALL SELECT 1 FROM traces_rollup WHERE minutes = 0 LIMIT 1"""
CONVENTIONS = {"genai": "GenAI", "openinference": "OpenInference"}


def load_flags(server, spans, *flags):
    target = ("--url", f"{server.origin}/v1/traces", "--header", f"X-API-Key: {server.key}")
    return *target, "--spans", spans, *flags


def load(server, spans, *flags):
    return kit.report_of("otlp_load.py", *load_flags(server, spans, *flags))


def rate_of(sent):
    """A reply comes after the commit, so what is acknowledged is queryable."""
    return sent["spans_acknowledged"] / sent["seconds"]


def check_totals(server, expected):
    sessions = server.evals("traces", "list", "--all")["items"]
    found = {theirs: sum(each[ours] or 0 for each in sessions) for ours, theirs in TOTALS.items()}
    assert found | {"sessions": len(sessions)} == {
        name: expected[name] for name in (*found, "sessions")
    }
    return sessions


def print_reads(server, sent, title, with_peers):
    """As the peers' harness times them: by its names, with its client, on a server at rest."""
    wait_for(lambda: not server.sql(BACKLOG), 120, every=0.5)
    server.sql("VACUUM ANALYZE")
    api, key = f"{server.origin}/api/v1/evals", {"X-API-Key": server.key}
    with httpx.Client(base_url=api, headers=key, trust_env=False) as client:

        def get(path, **query):
            return client.get(path, params=query).raise_for_status().json()

        traces = cycle(sent["sample_trace_ids"])
        reads = {
            "traces_page": lambda: get("/traces/sessions"),
            "trace_detail": lambda: get(f"/traces/turns/{next(traces)}"),
            "text_search": lambda: get("/traces/sessions", query=sent["needle"]),
            "cost_by_day": lambda: get("/analytics/series"),
        }
        ours = {name: median_seconds(read, 15) * 1000 for name, read in reads.items()}
    rows = []
    for name, ms in ours.items():
        peer, theirs = peers.best_read(name) if with_peers else ("", 0)
        beside = (f"{peer}, {theirs:.1f} ms", f"{theirs / ms:.1f}") if with_peers else "——"
        rows.append([name.replace("_", " ").capitalize(), f"{ms:.1f} ms", *beside])
    print_table([title, "Evals", f"Best peer at {SPANS:,}", "Times as fast"], rows)


def _intake(convention, with_peers):
    with fresh_server() as server:
        flags = ("--convention", convention, "--end", int(time.time()))
        sent = load(server, SPANS, *flags)
        server.kill()
        server.start()
        stored = check_totals(server, sent["expected"])
        load(server, SPANS, *flags)
        assert check_totals(server, sent["expected"]) == stored, "sending again changed something"
        if convention == "genai":
            print_reads(server, sent, f"JSON at {SPANS:,} spans", with_peers)
    return rate_of(sent)


def measure(with_peers):
    theirs = [peers.ingest(peer)["spans_per_s"] for peer in peers.NAMES if with_peers]
    rows = []
    for convention, name in CONVENTIONS.items():
        ours = _intake(convention, with_peers)
        beside = (
            [*(f"{each:,}" for each in theirs), f"{ours / max(theirs):.1f}"] if theirs else "———"
        )
        rows.append([f"{name} names", f"{ours:,.0f}", *beside])
    print_table(["Spans a second", "Evals", *peers.NAMES.values(), "Times the best"], rows)
