"""Span intake until queryable, the reads that follow it, and what a crash loses."""

import time

from bench import kit
from bench.measuring import fresh_server, median_seconds, print_table

SPANS = 20_000
TOTALS = {
    "calls": "spans",
    "modelCalls": "model_calls",
    "errors": "error_spans",
    "inputTokens": "input_tokens",
    "outputTokens": "output_tokens",
    "cacheReadTokens": "cached_input_tokens",
    "turnCount": "traces",
}


def load(server, spans, *flags):
    target = ("--url", f"{server.origin}/v1/traces", "--header", f"X-API-Key: {server.key}")
    return kit.report_of("otlp_load.py", *target, "--spans", spans, *flags)


def check_totals(server, expected):
    sessions = server.evals("traces", "list", "--all")["items"]
    found = {theirs: sum(each[ours] or 0 for each in sessions) for ours, theirs in TOTALS.items()}
    assert found | {"sessions": len(sessions)} == {
        name: expected[name] for name in (*found, "sessions")
    }
    return sessions


def reads(server, sent):
    """By the names that the peers' harness gives them."""
    traces = iter(sent["sample_trace_ids"])
    return {
        "traces_page": lambda: server.get("/traces/sessions"),
        "trace_detail": lambda: server.get(f"/traces/turns/{next(traces)}"),
        "text_search": lambda: server.get("/traces/sessions", query=sent["needle"]),
        "cost_by_day": lambda: server.get("/analytics/series"),
    }


def _ours(convention):
    with fresh_server() as server:
        flags = ("--convention", convention, "--end", int(time.time()))
        sent = load(server, SPANS, *flags)
        # A reply comes after the commit, so what is acknowledged is queryable.
        rate = SPANS / (sent["finished_at"] - sent["started_at"])
        server.kill()
        server.start()
        stored = check_totals(server, sent["expected"])
        load(server, SPANS, *flags)
        assert check_totals(server, sent["expected"]) == stored, (
            "sending it again changed something"
        )
        server.sql("VACUUM ANALYZE")
        return rate, {
            name: median_seconds(read, 15) * 1000 for name, read in reads(server, sent).items()
        }


def measure(with_peers):
    rate, times = _ours("genai")
    rows = {
        "Spans a second, GenAI names": rate,
        "Spans a second, OpenInference names": _ours("openinference")[0],
    }
    peer = (
        kit.report_of("peers.py", "ingest", "mlflow", "--db", "postgres", "--spans", SPANS)
        if with_peers
        else None
    )
    table = []
    for name, ours in rows.items():
        theirs = peer and peer["spans_per_s"]
        table.append(
            [name, f"{ours:,.0f}", *((f"{theirs:,}", f"{ours / theirs:.1f}") if peer else "——")]
        )
    for name, ours in times.items():
        theirs = peer and peer["reads"][name]["median_ms"]
        label = name.replace("_", " ").capitalize()
        table.append(
            [
                label,
                f"{ours:.0f} ms",
                *((f"{theirs:.0f} ms", f"{theirs / ours:.1f}") if peer else "——"),
            ]
        )
    print_table([f"{SPANS:,} spans", "Evals", "MLflow", "Times as fast"], table)
