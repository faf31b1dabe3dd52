"""The home page's figures of real work, each against the period before."""

from dataclasses import replace
from decimal import Decimal
from typing import Any, NamedTuple

from apps.core.templatetags import formats
from apps.monitors.figures import pass_rate_of
from apps.monitors.models import Monitor
from apps.monitors.selectors import results
from apps.traces.charts import cost_charts
from apps.traces.figures import Figures, Report
from apps.traces.filters import TraceFilter
from apps.traces.selectors import unpriced_during

LISTED_AGENTS = 7
NOTABLE_CHANGE = 0.02


class Stat(NamedTuple):
    name: str
    shown: str
    change: str
    is_worse: bool
    page: str
    query: str = ""


def real_work(wanted: TraceFilter, live: list[Monitor]) -> dict[str, Any]:
    report, earlier = Report(wanted, "agent"), replace(wanted, period=wanted.period.previous())
    found = report.breakdown(LISTED_AGENTS)
    now, before = Figures.sum(found.whole), Report(earlier).total()
    chats, chats_before = (each.sessions().count() for each in (wanted, earlier))
    errors, errors_in_words = _rise(now.error_rate, before.error_rate)
    stats = [
        Stat("Chats", formats.number(chats), _change(chats, chats_before), False, "traces:list"),
        Stat(
            "Requests with an error",
            formats.percent(now.error_rate),
            errors_in_words,
            errors > NOTABLE_CHANGE,
            "traces:list",
            "f=errors>0",
        ),
        Stat("Cost", formats.money(now.cost), _change(now.cost, before.cost), False, "traces:cost"),
        _latency("Median latency", now.p50, before.p50),
        _latency("95th percentile", now.p95, before.p95),
    ]
    if live:
        periods = (wanted.period, earlier.period)
        rate, rate_before = (pass_rate_of(results(live, e.since, e.until)) for e in periods)
        rise, in_words = _rise(rate, rate_before)
        shown, is_worse = formats.percent(rate), rise < -NOTABLE_CHANGE
        stats.append(Stat("Monitor pass rate", shown, in_words, is_worse, "monitors:list"))
    spend = cost_charts(report, found)["spend"]
    unpriced = now.unpriced_calls and unpriced_during(wanted)
    return {
        "unpriced": unpriced,
        "stats": stats,
        "total": now,
        "agents": list(found.groups.items()),
        "spend": spend,
    }


def _latency(name: str, now: float | None, before: float | None) -> Stat:
    shown, change = formats.duration(now), _change(now, before)
    return Stat(name, shown, change, False, "traces:cost", "split=none")


def _rise(now: float | None, before: float | None) -> tuple[float, str]:
    if now is None or before is None:
        return 0, ""
    return now - before, f"{formats.signed_points(now - before)} points"


def _change(now: float | Decimal | None, before: float | Decimal | None) -> str:
    if now is None or not before:
        return ""
    return f"{float(now) / float(before) - 1:+z,.0%}".replace("-", "−")
