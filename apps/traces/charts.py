"""Chart data for traces. `static/charts.js` draws it."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

from django.urls import reverse

from apps.traces.figures import Breakdown, Figures, Report
from apps.traces.filters import TraceFilter
from apps.traces.selectors import releases

REST = "Other or none"
Values = Sequence[Any]


@dataclass
class TimeCharts:
    """Charts over one filter's period. A click on a bucket opens its sessions."""

    wanted: TraceFilter

    @cached_property
    def _frame(self) -> dict[str, Any]:
        wanted, period = self.wanted, self.wanted.period
        kept = [
            ("q", wanted.query),
            ("source", wanted.source),
            *(("f", each) for each in wanted.conditions),
        ]
        ends = [*period.starts[1:], period.until]
        marks: dict[int, str] = {}
        for name, at in reversed(releases(wanted)):
            marks[bisect_right(period.starts, at) - 1] = name[:16]
        if marks:  # One word says what they all are, and more would overlap.
            marks[min(marks)] = f"Release {marks[min(marks)]}"
        return {
            "labels": period.labels,
            "link": f"{reverse('traces:list', args=[wanted.workspaces[0].slug])}?{urlencode(kept)}",
            "ranges": [
                urlencode({"from": start.isoformat(), "to": end.isoformat() if end else ""})
                for start, end in zip(period.starts, ends, strict=True)
            ],
            "marks": [{"x": bucket, "label": name} for bucket, name in marks.items()],
        }

    def chart(
        self, kind: str, unit: str, series: Mapping[str, Values], conditions: Mapping[str, str] = {}
    ) -> dict[str, Any]:
        drawn = [
            {
                "name": name,
                "values": [None if each is None else float(each) for each in values],
                "filter": urlencode({"f": conditions[name]}) if name in conditions else "",
            }
            for name, values in series.items()
        ]
        return {"kind": kind, "unit": unit, "series": drawn, **self._frame}


def cost_charts(report: Report, found: Breakdown, percentile: str = "p95") -> dict[str, Any]:
    charts, whole, parts = TimeCharts(report.wanted), found.whole, dict(found.drawn)
    conditions = {name: f"{report.split}={name}" for name in parts}
    if parts and not report.overlaps:
        rest = [total.less(shown) for total, *shown in zip(whole, *parts.values(), strict=True)]
        if not all(each.is_empty for each in rest):
            parts[REST if REST not in parts else f"{REST} (the rest)"] = rest

    def draw(
        kind: str, unit: str, name: str, unsplit: Mapping[str, Callable[[Figures], Any]]
    ) -> Any:
        if parts:
            series = {group: [getattr(each, name) for each in row] for group, row in parts.items()}
        else:
            series = {label: list(map(read, whole)) for label, read in unsplit.items()}
        return charts.chart(
            "lines" if parts and report.overlaps else kind, unit, series, conditions
        )

    tokens: dict[str, Callable[[Figures], Any]] = {
        "Input, not cached": lambda each: each.input_tokens - each.cache_read_tokens,
        "Input from cache": lambda each: each.cache_read_tokens,
        "Output": lambda each: each.output_tokens,
    }
    latencies: dict[str, Callable[[Figures], Any]] = {
        "Median": lambda each: each.p50,
        "95th percentile": lambda each: each.p95,
        "99th percentile": lambda each: each.p99,
    }
    return {
        "spend": draw("bars", "dollars", "cost", {"Spend": lambda each: each.cost}),
        "tokens": draw("bars", "count", "tokens", tokens),
        "cache": draw(
            "lines", "rate", "cache_share", {"From cache": lambda each: each.cache_share}
        ),
        "errors": draw("lines", "rate", "error_rate", {"Errors": lambda each: each.error_rate}),
        "latency": draw("lines", "seconds", percentile, latencies),
    }
