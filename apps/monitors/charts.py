"""Chart data for a monitor. `static/charts.js` draws it."""

from bisect import bisect_right
from typing import Any

from apps.monitors.figures import Figures
from apps.monitors.models import Monitor, Result
from apps.traces.charts import TimeCharts
from apps.traces.filters import TraceFilter

# Each series, with the state that it counts and the value of the label that finds its traces.
VOLUME = {
    "Passed": (Result.State.PASSED, "pass"),
    "Failed": (Result.State.FAILED, "fail"),
    "Errors": (Result.State.ERROR, "error"),
    "Skipped": (Result.State.SKIPPED, ""),
}


def charts_of(monitor: Monitor, figures: Figures, wanted: TraceFilter) -> dict[str, Any]:
    period, buckets, label = wanted.period, figures.buckets, f"monitor={monitor.id}"
    charts = TimeCharts(TraceFilter(wanted.reach, period))
    rates = {"Pass rate": [each.pass_rate for each in buckets]}
    rate = charts.chart("pass_rate", "rate", rates, {"Pass rate": label})
    marks = {each["x"]: each for each in rate["marks"]}
    alerts = monitor.alerts.filter(created_at__gte=period.since, created_at__lt=period.end)
    for alert in alerts.order_by("created_at"):
        bucket = bisect_right(period.starts, alert.created_at) - 1
        marks[bucket] = {"x": bucket, "label": alert.get_kind_display()}
    volume = charts.chart(
        "outcomes",
        "count",
        {name: [each.states[state] for each in buckets] for name, (state, _) in VOLUME.items()},
        {name: f"{label}:{value}" for name, (_, value) in VOLUME.items() if value},
    )
    intervals = [each.interval for each in buckets]
    return {
        "rate": rate | {"intervals": intervals, "marks": list(marks.values())},
        "volume": volume | {"marks": []},
    }
