"""Markdown for a comment on a pull request."""

import re
from collections.abc import Iterator, Sequence

from django.conf import settings

from apps.core.templatetags.formats import money, p_value, percent, points, signed_points
from apps.core.text import excerpt
from apps.runs.models import Run
from apps.runs.results import Check
from apps.runs.schemas import RunOut

MOST_BYTES = 60_000  # GitHub refuses a comment of over 65,536 characters.
LISTED_TASKS = 20
MARKUP = re.compile(r"[\\`*_\[\]<>&|~$#]")
# Mentions, references to issues, addresses and emoji, which GitHub finds even after a backslash.
LINKED = re.compile(r"@|#|:(?=//|[\w+-]+:)|www(?=\.)|GH(?=-\d)", re.IGNORECASE)


def text(given: str, length: int = 2000) -> str:
    """On one line, with nothing that would format, link or notify."""
    line = "".join(each for each in excerpt(given, length) if each.isprintable())
    return MARKUP.sub(r"\\\g<0>", LINKED.sub("\\g<0>\u200b", line))


def as_markdown(run: Run, out: RunOut) -> Iterator[str]:
    left = MOST_BYTES
    for line in _lines(run, out):
        left -= len(line.encode()) + 1
        if left < 0:
            yield "\nCut here. The run's page has the rest."
            return
        yield line


def _lines(run: Run, out: RunOut) -> Iterator[str]:
    gate = "" if out.gate is None else "✅ Gate passed: " if out.gate.passed else "❌ Gate missed: "
    yield f"### {gate}{text(run.benchmark.name)}, run {run.number}\n"
    yield f"**Verdict:** {text(out.headline)}\n"
    address = settings.LINK_ORIGIN + out.path
    yield f"[Open the run]({address})\n"
    yield from _table(
        "Value|Pass rate|95% interval|Passed|Failed|Agent errors|Judge errors|Not run|Cost",
        [
            (
                *(text(each.label), percent(each.pass_rate), _range(each.interval)),
                *(f"{n:,}" for n in (each.passed, each.failed, each.agent_errors)),
                *(f"{each.judge_errors:,}", f"{each.not_run:,}", text(money(each.cost_usd))),
            )
            for each in out.values
        ],
    )
    yield from _table(
        "Comparison|Points|95% interval|p|Fixed|Broken|Verdict",
        [
            (
                text(f"{each.candidate} against {each.against}"),
                *(signed_points(each.difference), _range(each.interval)),
                *(text(p_value(each.p_value)), f"{each.improved:,}", f"{each.regressed:,}"),
                each.verdict if run.finished_at else "—",
            )
            for each in out.comparisons
        ],
    )
    checks = out.gate.checks if out.gate else []
    for check in checks:
        yield f"- {'✅' if check.passed else '❌'} **{text(check.name)}.** {text(check.detail)}"
    prompts = {each.number: each.prompt for each in out.broken_tasks}
    for check in (each for each in checks if each.task_count):
        yield from _tasks(check, prompts, address)


def _tasks(check: Check, prompts: dict[int, str], address: str) -> Iterator[str]:
    yield f"\n**Broken tasks ({text(check.name)})**\n"
    for number in check.task_numbers[:LISTED_TASKS]:
        yield f"- [Task {number}]({address}tasks/{number}/): {text(prompts[number], 120)}"
    if check.task_count > LISTED_TASKS:
        yield f"- and {check.task_count - LISTED_TASKS:,} more"


def _range(interval: tuple[float, float] | None) -> str:
    return f"{points(interval[0])} to {points(interval[1])}" if interval else "—"


def _table(header: str, rows: Sequence[Sequence[str]]) -> Iterator[str]:
    if rows:
        names = header.split("|")
        for row in (names, ["---", *["---:"] * (len(names) - 1)], *rows):
            yield f"| {' | '.join(row)} |"
        yield ""
