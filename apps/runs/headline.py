"""A run's verdict in words."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from apps.core.templatetags.formats import percent, points, signed_points
from apps.core.text import counted
from apps.runs.models import Run, Status
from apps.runs.results import ComparisonResult, Summary, ValueResult
from apps.runs.summary import summary_of

# Which comparison leads when there are several.
PRIORITY = {"better": 0, "worse": 1, "incomplete": 2, "undecided": 3}


@dataclass(frozen=True)
class Headline:
    tone: str
    title: str
    aside: str = ""
    details: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        title = f"{self.title} ({self.aside})." if self.aside else f"{self.title}."
        return " ".join([title, *self.details])


@dataclass(frozen=True)
class Brief:
    """A run as lists show it."""

    run: Run
    summary: Summary
    headline: Headline


def briefs(runs: Iterable[Run]) -> list[Brief]:
    summaries = ((run, summary_of(run)) for run in runs)
    return [Brief(run, summary, headline(run, summary)) for run, summary in summaries]


def leading_value(summary: Summary) -> int:
    """The index of the value that the verdict is mainly about."""
    ranked = sorted(
        enumerate(summary.comparisons, 1),
        key=lambda each: (PRIORITY[each[1].verdict], -abs(each[1].difference or 0)),
    )
    return ranked[0][0] if ranked else 0


def headline(run: Run, summary: Summary) -> Headline:
    if run.error:
        return Headline("bad", "The run failed", details=[run.error])
    if not any(value.graded for value in summary.values):
        title = "Nothing could be graded" if run.finished_at else "Waiting for the first results"
        return Headline(
            "warn" if run.finished_at else "neutral", title, details=_gaps(run, summary)
        )
    if not summary.comparisons:
        value = summary.values[0]
        verb = "passes" if run.finished_at else "so far passes"
        title = f"{value.label} {verb} {percent(value.pass_rate)}"
        return Headline("neutral", title, _interval(value.interval), _gaps(run, summary))

    lead = leading_value(summary)
    first = summary.comparisons[lead - 1]
    cost = _cost(summary.values[0], summary.values[lead])
    effect = f"It fixes {counted(first.improved, 'task')} and breaks {first.regressed:,}"
    details = [f"{effect}, and {cost}." if cost else f"{effect}."]
    for index, other in enumerate(summary.comparisons, 1):
        if index != lead and run.finished_at:
            cost = _cost(summary.values[0], summary.values[index])
            figures = f"{signed_points(other.difference)}, {_range(other.interval)}"
            details.append(f"{_claim(other)} ({figures})" + (f" and {cost}." if cost else "."))
    details += _gaps(run, summary)

    gain = f"{signed_points(first.difference)} points"
    if not run.finished_at:
        title = f"So far, {first.candidate} is at {gain} against {first.baseline}"
        return Headline("neutral", title, _interval(first.interval), details)
    if first.verdict in ("better", "worse"):
        sign = 1 if first.verdict == "better" else -1
        low, high = sorted(sign * end for end in first.interval or (0, 0))
        title = f"{_claim(first)}, by {points(abs(first.difference or 0))} points"
        return Headline("good" if sign > 0 else "bad", title, _interval((low, high)), details)
    aside = f"{gain}, {_interval(first.interval)}" if first.interval else ""
    return Headline(
        "warn" if first.verdict == "incomplete" else "neutral", _claim(first), aside, details
    )


def _claim(comparison: ComparisonResult) -> str:
    relation = {
        "better": "is better than",
        "worse": "is worse than",
        "undecided": "can't be told from",
        "incomplete": "can't yet be judged against",
    }[comparison.verdict]
    return f"{comparison.candidate} {relation} {comparison.baseline}"


def _range(interval: tuple[float, float] | None) -> str:
    return f"{points(interval[0])} to {points(interval[1])}" if interval else "no shared tasks"


def _interval(interval: tuple[float, float] | None) -> str:
    return f"95% interval {_range(interval)}" if interval else ""


def _cost(baseline: ValueResult, candidate: ValueResult) -> str:
    """Said only when both costs are whole and cover the same number of answers."""
    answers = {each.total - each.not_run - each.agent_errors for each in (baseline, candidate)}
    unpriced = baseline.unpriced_calls or candidate.unpriced_calls
    if unpriced or not baseline.cost_usd or candidate.cost_usd is None:
        return ""
    if max(answers) > 1.05 * min(answers):
        return ""
    ratio = candidate.cost_usd / baseline.cost_usd
    if ratio >= 2:
        return f"costs {ratio:.1f} times as much"
    if abs(ratio - 1) < 0.005:
        return "costs the same"
    return f"costs {abs(ratio - 1):.0%} {'more' if ratio > 1 else 'less'}"


def _gaps(run: Run, summary: Summary) -> list[str]:
    if not run.finished_at:
        return []
    gaps = {
        "agent error": sum(value.agent_errors for value in summary.values),
        "judge error": sum(value.judge_errors for value in summary.values),
    }
    parts = [counted(count, name) for name, count in gaps.items() if count]
    if run.status == Status.STOPPED:
        parts.append(f"{counted(run.total - run.done, 'attempt')} not run")
    if not parts:
        return []
    decisive = any(each.verdict == "incomplete" for each in summary.comparisons)
    effect = ", and what is missing could change the verdict" if decisive else ""
    return [f"The run has {' and '.join(parts)}{effect}."]
