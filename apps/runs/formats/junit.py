"""JUnit XML: a suite for the gate, and one for each value with a case for each attempt."""

import re
from collections.abc import Iterator, Sequence
from xml.sax.saxutils import escape, quoteattr

from apps.core.text import excerpt
from apps.runs import gate, selectors
from apps.runs.models import Attempt, Outcome, Run
from apps.runs.pairs import Side
from apps.runs.results import Check
from apps.runs.summary import summary_of

# XML 1.0 has no way to write these, not even as references.
FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
LONGEST_TEXT = 4000
GATE = "Release gate"
ELEMENTS: dict[str, str] = {
    Outcome.FAILED: "failure",
    Outcome.AGENT_ERROR: "error",
    Outcome.JUDGE_ERROR: "error",
}


def _open(tag: str, **attributes: object) -> str:
    pairs = (f" {name}={quoteattr(_allowed(str(value)))}" for name, value in attributes.items())
    return f"<{tag}{''.join(pairs)}>"


def _element(tag: str, text: str, **attributes: object) -> str:
    return f"{_open(tag, **attributes)}{escape(_allowed(text))}</{tag}>"


def _allowed(text: str) -> str:
    return FORBIDDEN.sub("\ufffd", text)


def as_junit(run: Run) -> Iterator[str]:
    summary = summary_of(run)
    checks = summary.gate.checks if summary.gate else [gate.ending(run)]
    missed = sum(not each.passed for each in checks)
    suites = [{"tests": len(checks), "failures": missed, "errors": 0, "skipped": 0}] + [
        {
            "tests": each.total,
            "failures": each.failed,
            "errors": each.agent_errors + each.judge_errors,
            "skipped": each.not_run,
        }
        for each in summary.values
    ]
    totals = {name: sum(each[name] for each in suites) for name in ("tests", "failures", "errors")}
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    yield _open("testsuites", name=run.benchmark.name, time=f"{run.seconds or 0:.3f}", **totals)
    yield _open("testsuite", name=GATE, **suites[0])
    yield from _gate_cases(run, checks)
    yield "</testsuite>"
    for value, counts in enumerate(suites[1:]):
        side = Side.of(run, value)
        yield _open("testsuite", name=side.label, **counts)
        for batch in selectors.batches(run, range(side.cells.start, side.cells.stop)):
            yield from (_case(run, side.label, attempt) for attempt in batch)
        yield "</testsuite>"
    yield "</testsuites>"


def _gate_cases(run: Run, checks: Sequence[Check]) -> Iterator[str]:
    prompts = {each.number: each.prompt for each in selectors.broken_tasks(run, checks)}
    for check in checks:
        lines = [check.detail, *(f"{number}. {prompts[number]}" for number in check.task_numbers)]
        if check.passed:
            body = _element("system-out", "\n".join(lines))
        else:
            body = _element("failure", "\n".join(lines), message=check.detail, type="gate")
        yield f"{_open('testcase', classname=GATE, name=check.name, time=0)}{body}</testcase>"


def _case(run: Run, label: str, attempt: Attempt) -> str:
    task = attempt.revision
    # Readers merge cases of one name, so the number and the repeat keep them apart.
    repeat = f" (repeat {attempt.cell_number % run.repeats + 1})" * (run.repeats > 1)
    name = f"{attempt.task_number}. {excerpt(task.prompt)}{repeat}"
    opening = _open("testcase", classname=label, name=name, time=f"{attempt.seconds or 0:.3f}")
    if attempt.outcome == Outcome.PASSED:
        return f"{opening}</testcase>"
    if attempt.outcome == Outcome.NOT_RUN:
        return f"{opening}{_element('skipped', '', message='Not run')}</testcase>"
    reasons = [attempt.error] * bool(attempt.error) + [
        f"{grade.criterion.name}: {getattr(grade, 'overrule', grade).reason}"
        for grade in attempt.grades.all()
        if not grade.passed
    ]
    parts = {"Prompt": task.prompt, "Expected": task.golden, "Answer": attempt.answer}
    shown = [*reasons, *(f"{part}: {text}" for part, text in parts.items() if text is not None)]
    text = "\n\n".join(each[:LONGEST_TEXT] for each in shown)
    message = excerpt(" ".join(reasons), 300)
    body = _element(ELEMENTS[attempt.outcome], text, message=message, type=attempt.outcome)
    return f"{opening}{body}</testcase>"
