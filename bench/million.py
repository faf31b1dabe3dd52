"""A million spans, all filed and a quarter graded: intake, reads, pages and long jobs."""

import json
import subprocess
import time
from datetime import UTC, datetime, timedelta
from functools import partial

from bench import kit, traces
from bench.measuring import fresh_server, page, print_table, print_timings, signed_in, timed
from bench.peers import SPANS
from tests.support.live import EMAIL, wait_for
from tests.support.otlp import AN_HOUR_AGO, request, span, usage
from tests.workflows.banking import is_filed

MILLION = 1_000_000
LONG_SESSION = 5000
ZONE = "Europe/Berlin"
CHECK = "def check(answer, task):\n    return ' the ' in answer"
MONITOR = {
    "name": "Says the",
    "passMark": 0.5,
    "targets": [{"kind": "traces", "samplePercent": 25}],
    "definitions": [{"name": "The", "kind": "code_verifier", "code": CHECK, "passMark": 1}],
}
# The generator names no users and sends no metadata.
ADD_USERS = """UPDATE traces_{0} SET user_id = 'u' || abs(hashtext({1}::text)) % 5000,
    facets = ARRAY(SELECT unnest(facets || ARRAY['user=u' || abs(hashtext({1}::text)) % 5000,
        'metadata.plan=p' || abs(hashtext({1}::text)) % 7]) ORDER BY 1)"""
COUNTS = "SELECT count(*), (SELECT count(*) FROM monitors_result) FROM traces_session"
FILTERS = (
    *("", "q=chargeback", "q=the", "q=nowhere", "f=model=gpt-4o", "f=user=u7", "f=errors>0"),
    *("f=cost>=0.001", "f=tool=run_sql", "f=agent!=support", "f=workflow=Kind 1"),
    *("f=workflow=unclassified", "f=monitor=failed", "f=metadata.plan=p1", "period=24h"),
    *("period=all&source=all", "q=the&f=model=gpt-4o&f=errors>0"),
)
SPLITS = ("none", "model", "user", "workflow", "metadata.plan")
MENUS = ("", "agent", "model", "user", "workflow", "monitor")


def fill(server):
    """Returns what the generator sent, and the rates of intake before and after."""
    first = traces.load(server, SPANS, "--seed", 1)
    sent = traces.load(server, MILLION - 2 * SPANS, "--seed", 2)
    last = traces.load(server, SPANS, "--seed", 3)
    days = server.get("/analytics/series")["items"]
    for ours, theirs in (("requests", "traces"), ("inputTokens", "input_tokens")):
        total = sum(each["expected"][theirs] for each in (first, sent, last))
        assert sum(day[ours] for day in days) == total
    return sent, [traces.rate_of(each) for each in (first, sent, last)]


def file_and_grade(server):
    """Returns the seconds that each took."""
    for table, session in (("turn", "session_id"), ("session", "id")):
        server.sql(ADD_USERS.format(table, session))
        server.sql(f"VACUUM FULL traces_{table}")
    titles = [each["title"] for each in server.get("/traces/sessions", limit=80)["items"]]

    def file():
        for n in range(8):
            examples = [flag for title in titles[n::8] for flag in ("--example", title)]
            server.evals("workflows", "create", "--name", f"Kind {n}", *examples)
        wait_for(lambda: is_filed(server), 1800, every=1)

    def grade():
        server.bootstrap(EMAIL, "--python-criteria")
        monitor = server.evals("monitors", "create", "--file", "-", stdin=json.dumps(MONITOR))["id"]
        server.evals("monitors", "backfill", monitor, "--from", "2000-01-01")
        waiting = "SELECT 1 FROM monitors_result WHERE graded_at IS NULL LIMIT 1"
        wait_for(lambda: not server.sql(waiting), 400, every=1)

    times = timed(file)[0], timed(grade)[0]
    server.sql("VACUUM ANALYZE")
    return times


def send_long_session(server):
    """One turn of many calls, the worst case for the Trace page."""
    calls = [
        span(n, usage(), parent=1, at=AN_HOUR_AGO + n / 10) for n in range(2, LONG_SESSION + 1)
    ]
    body, key = request([span(1, seconds=600), *calls]), {"X-API-Key": server.key}
    server.http.post(f"{server.origin}/v1/traces", json=body, headers=key).raise_for_status()
    return server.get(f"/traces/sessions/{1:032x}")["id"]


def pages_of(server, browser, home):
    browser.cookies["evals_zone"] = ZONE
    ((session,),) = server.sql("SELECT id FROM traces_session WHERE turn_count = 5 LIMIT 1")
    ((monitor,),) = server.sql("SELECT id FROM monitors_monitor")
    workflow = server.evals("workflows", "list")[0]["id"]
    groups = {
        "Overview": ["", "?period=30d", "?period=all"],
        "Traces, by filter": [f"traces/?{each}" for each in FILTERS],
        "Its histogram, by filter": [f"traces/histogram/?{each}" for each in FILTERS],
        "Its menus": [f"traces/options/?field={each}" for each in MENUS],
        "Cost, by filter": [f"traces/cost/?{each}" for each in FILTERS],
        "Cost, by split": [f"traces/cost/?split={each}" for each in SPLITS],
        "A trace": [f"traces/{session}/"],
        f"A trace of {LONG_SESSION:,} calls": [f"traces/{send_long_session(server)}/"],
        "Monitors": ["monitors/"],
        "A monitor": [f"monitors/{monitor}/"],
        "Workflows": ["workflows/", f"workflows/{workflow}/", "workflows/unclassified/"],
    }
    views = {
        name: {path: page(browser, home + path) for path in paths} for name, paths in groups.items()
    }
    views["A monitor's figures"] = {"": page(browser, f"{home}monitors/{monitor}/", "figures")}
    return views


def print_pages(server, groups):
    """Each view is a first view: nothing that was kept from an earlier one is left."""

    def p95s(times):
        for views in groups.values():
            by_path = {path: [] for path in views}
            for path, load in list(views.items()) * times:
                server.sql("TRUNCATE core_figures")
                by_path[path].append(timed(load)[0] * 1000)
            yield by_path

    def cells(by_path):
        every = sorted(ms for each in by_path.values() for ms in each)
        medians = {path: sorted(each)[len(each) // 2] for path, each in by_path.items()}
        slowest = max(medians, key=medians.get)
        return f"{every[len(every) * 95 // 100]:.0f} ms", slowest, medians[slowest]

    quiet = list(map(cells, p95s(7)))
    command = kit.command("otlp_load.py", *traces.load_flags(server, 10 * MILLION, "--seed", 4))
    with subprocess.Popen([*command, "--chunk", "8"]) as sender:
        busy = list(map(cells, p95s(3)))
        assert sender.poll() is None, "intake stopped"
        sender.terminate()
    rows = [
        [name, len(groups[name]), p95, f"`{path}`, {ms:.0f} ms" * (len(groups[name]) > 1), under]
        for name, (p95, path, ms), (under, *_) in zip(groups, quiet, busy, strict=True)
    ]
    print_table(
        ["Page", "Views", "95th percentile", "Slowest view's median", "During intake"], rows
    )


def print_neighbour(server):
    """A small workspace beside the huge one, and the far end of the huge one's list."""
    key = server.bootstrap("neighbour@example.com", "--org", "Neighbour")["apiKey"]
    traces.load(server, 2000, "--seed", 5, "--header", f"X-API-Key: {key}")
    cursor = None
    for _ in range(400):
        cursor = server.get("/traces/sessions", limit=100, cursor=cursor)["nextCursor"]
    reads = {
        "Sessions, after 40,000": partial(server.get, "/traces/sessions", cursor=cursor),
        "Model calls": partial(server.get, "/traces/calls"),
        "Requests": partial(server.get, "/analytics/records"),
        "Filter options": partial(server.get, "/traces/filter-options"),
        "A small workspace's sessions": partial(server.get, "/traces/sessions", key),
        "Its search for a common word": partial(server.get, "/traces/sessions", key, query="the"),
        "Its cost by day": partial(server.get, "/analytics/series", key),
    }
    print_timings("JSON at a million spans", reads)


def export_rate(server, browser, home):
    seconds, text = timed(page(browser, f"{home}traces/export/"))
    ((sessions,),) = server.sql("SELECT count(*) FROM traces_session WHERE user_id <> ''")
    assert text.count(",u") >= sessions
    return sessions / seconds


def expiry_rate(server, browser, home):
    old = """SELECT count(*) FROM traces_session WHERE ended_at < %s
        AND workspace_id = (SELECT id FROM accounts_workspace ORDER BY id LIMIT 1)"""
    cutoff = datetime.now(UTC) - timedelta(days=27)
    ((expired,),) = server.sql(old, cutoff)
    began = time.perf_counter()
    browser.post(f"{home}settings/tracing/", {"retention_days": 27, "confirmed": 27})
    wait_for(lambda: server.sql(old, cutoff) == [(0,)], 300, every=0.2)
    return expired / (time.perf_counter() - began)


def measure(with_peers):
    with fresh_server() as server:
        sent, (empty, throughout, full) = fill(server)
        traces.print_reads(server, sent, "JSON at a million spans", with_peers)
        filing, grading = file_and_grade(server)
        ((sessions, graded),) = server.sql(COUNTS)
        print_neighbour(server)
        browser, home = signed_in(server)
        exporting = export_rate(server, browser, home)
        print_pages(server, pages_of(server, browser, home))
        expiring = expiry_rate(server, browser, home)
    rates = {
        "Spans taken in, with none stored": empty,
        "Spans taken in, on the way to a million": throughout,
        "Spans taken in, with a million stored": full,
        "Sessions filed into new workflows": sessions / filing,
        "Past requests graded by a new monitor": graded / grading,
        "Sessions exported as CSV": exporting,
        "Sessions removed by retention": expiring,
    }
    print_table(["", "A second"], ([name, f"{rate:,.0f}"] for name, rate in rates.items()))
