"""Chart data for runs. `static/charts.js` draws it."""

from collections.abc import Sequence
from typing import Any

from django.urls import reverse

from apps.runs.models import Run
from apps.runs.results import Summary, ValueResult


def _point(x: float | str, value: ValueResult, link: str) -> dict[str, Any]:
    low, high = value.interval or (0, 0)
    return {"x": x, "y": value.pass_rate, "low": low, "high": high, "link": link}


def history_chart(slug: str, runs: Sequence[tuple[Run, Summary]]) -> dict[str, Any] | None:
    """Pass rates over runs, oldest first, marked where a dataset's version changed."""
    series: dict[str, list[dict[str, Any]]] = {}
    marks, before = [], None
    for run, summary in runs:
        rated = [value for value in summary.values if value.pass_rate is not None]
        if not run.finished_at or not rated:
            continue
        for value in rated:
            link = reverse("runs:detail", args=[slug, run.id])
            series.setdefault(value.label, []).append(_point(f"Run {run.number}", value, link))
        versions = set(run.versions.all())
        if before is not None and versions != before:
            changed = ", ".join(f"v{each.number}" for each in versions - before)
            marks.append({"x": f"Run {run.number}", "label": f"Dataset {changed}".strip()})
        before = versions
    if not series:
        return None
    order = [f"Run {run.number}" for run, _ in runs if run.finished_at]
    return {"kind": "history", "series": list(series.items()), "marks": marks, "order": order}


def cost_chart(summary: Summary) -> dict[str, Any] | None:
    series = [
        (value.label, [_point(value.cost_usd, value, f"?show=failed&focus={index}#tasks")])
        for index, value in enumerate(summary.values)
        if value.cost_usd is not None and value.pass_rate is not None
    ]
    return {"kind": "rate_by_cost", "series": series} if len(series) > 1 else None
