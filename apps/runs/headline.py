"""A run's verdict in words."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from apps.core.templatetags.formats import percent, points, signed_points
from apps.core.text import counted
from apps.runs.models import Run, Status, StopReason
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
        enumerate(summary.own_comparisons, 1),
        key=lambda each: (PRIORITY[each[1].verdict], -abs(each[1].difference or 0)),
    )
    return ranked[0][0] if ranked else 0


def headline(run: Run, summary: Summary) -> Headline:
    if run.error:
        return Headline("bad", "The run failed", details=[run.error])
    found = _verdict(run, summary)
    return replace(found, details=[*found.details, *_stop(run), *_gaps(run, summary)])


def _verdict(run: Run, summary: Summary) -> Headline:
    if not any(value.graded for value in summary.values):
        title = "Nothing could be graded" if run.finished_at else "Waiting for the first results"
        return Headline("warn" if run.finished_at else "neutral", title)
    if not summary.own_comparisons:
        value = summary.values[0]
        verb = "passes" if run.finished_at else "so far passes"
        title = f"{value.label} {verb} {percent(value.pass_rate)}"
        alone = Headline("neutral", title, _interval(value.interval))
        for against in summary.baseline_comparisons:
            found = finding(against, is_final=True)
            return replace(found, details=[*found.details, str(alone)])
        return alone

    lead = leading_value(summary)
    cost = _cost(summary.values[0], summary.values[lead])
    found = finding(summary.comparisons[lead - 1], is_final=bool(run.finished_at), cost=cost)
    for index, other in enumerate(summary.comparisons, 1):
        if index != lead and run.finished_at:
            cost = "" if other.baseline_run else _cost(summary.values[0], summary.values[index])
            figures = f"{signed_points(other.difference)}, {_range(other.interval)}"
            found.details.append(f"{other.claim} ({figures})" + (f" and {cost}." if cost else "."))
    return found


def finding(found: ComparisonResult, *, is_final: bool, cost: str = "") -> Headline:
    effect = f"It fixes {counted(found.improved, 'task')} and breaks {found.regressed:,}"
    details = [f"{effect}, and {cost}." if cost else f"{effect}."]
    gain = f"{signed_points(found.difference)} points"
    if not is_final:
        title = f"So far, {found.candidate} is at {gain} against {found.against}"
        return Headline("neutral", title, _interval(found.interval), details)
    if found.verdict in ("better", "worse"):
        sign = 1 if found.verdict == "better" else -1
        low, high = sorted(sign * end for end in found.interval or (0, 0))
        title = f"{found.claim}, by {points(abs(found.difference or 0))} points"
        return Headline("good" if sign > 0 else "bad", title, _interval((low, high)), details)
    aside = f"{gain}, {_interval(found.interval)}" if found.interval else ""
    tone = "warn" if found.verdict == "incomplete" else "neutral"
    return Headline(tone, found.claim, aside, details)


def _stop(run: Run) -> list[str]:
    if run.status != Status.STOPPED:
        return []
    if run.stop_reason == StopReason.DECIDED:
        saved = f"{run.total - run.done:,} of {counted(run.total, 'attempt')}"
        return [f"The run stopped once it was decided, which saved {saved}."]
    if run.stop_reason == StopReason.SPEND_CAP:
        return [f"A spend cap stopped the run. {run.stop_note}".strip()]
    return ["Someone stopped the run."]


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
    if run.status == Status.STOPPED and run.stop_reason != StopReason.DECIDED:
        parts.append(f"{counted(run.total - run.done, 'attempt')} not run")
    if not parts:
        return []
    decisive = any(each.verdict == "incomplete" for each in summary.comparisons)
    effect = ", and what is missing could change the verdict" if decisive else ""
    return [f"The run has {' and '.join(parts)}{effect}."]
