"""Tries an unsaved criterion on a few tasks. No agent is asked. Only judges' traces are kept."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from django.core.exceptions import ValidationError
from django.db.models import Exists, OuterRef, Q

from apps.accounts.models import Workspace
from apps.agents.providers import find_model, providers_of
from apps.core.messages import ToolCall
from apps.core.stored_files import FileRef
from apps.datasets.models import Revision, RevisionQuerySet
from apps.engine import loop
from apps.engine.calls import Patience
from apps.engine.recording import Recording
from apps.engine.spending.budgets import Payer
from apps.grading.definitions import OPEN_FILES, Definition, Judge
from apps.grading.grader import Grader
from apps.grading.switches import check_may_save
from apps.grading.verdicts import Verdict
from apps.runs.evidence import evidence_of_task
from apps.runs.models import Attempt
from apps.runs.selectors import answered_by
from apps.traces.models import Source
from apps.traces.spans import sum_known
from apps.traces.store import store_own_spans

TASKS_TRIED = 5
PATIENCE = Patience(timeout=60, tries=2)
# Someone is waiting on the request, and an agent judge may take a hundred steps.
LONGEST_SECONDS = 240


@dataclass(frozen=True)
class Answer:
    origin: str
    text: str
    tool_calls: Sequence[ToolCall] = ()
    files: Sequence[FileRef] = ()


@dataclass(frozen=True)
class Tried:
    task: Revision
    answer: Answer
    verdict: Verdict
    calls: Recording


@dataclass(frozen=True)
class Trial:
    rows: list[Tried]

    @property
    def passed(self) -> int:
        return sum(row.verdict.passed is True for row in self.rows)

    @property
    def errors(self) -> int:
        return sum(row.verdict.passed is None for row in self.rows)

    @property
    def cost(self) -> Decimal | None:
        cost: Decimal | None = sum_known(row.calls.cost for row in self.rows)
        return cost

    @property
    def unpriced_calls(self) -> int:
        return sum(row.calls.unpriced_calls for row in self.rows)


def try_criterion(
    *,
    workspace: Workspace,
    tasks: RevisionQuerySet,
    criterion: Definition,
    judge_model: str,
    sample_answer: str = "",
) -> Trial:
    check_may_save([criterion.as_json()])
    grader = Grader(providers_of(workspace.organization), judge_model, PATIENCE)
    if isinstance(criterion, Judge):
        if not (criterion.model or judge_model):
            raise ValidationError("Name a judge model to try this criterion with.")
        find_model(grader.providers, criterion.model or judge_model)
    answered = _answered(tasks, sample_answer)
    payer = Payer.of(workspace)
    work = [(*each, Recording(payer, criterion.name)) for each in answered]

    async def grade_all() -> list[Verdict | BaseException]:
        # One failure must not end the wait while other calls, which cost money, are under way.
        grades = (_grade(grader, criterion, *each) for each in work)
        return await asyncio.gather(*grades, return_exceptions=True)

    try:
        verdicts = loop.submit(grade_all()).result()
    finally:
        for task, _, calls in work:
            if task.origin:  # It was copied from a real chat.
                calls.forget_text()
        spans = [span for *_, calls in work for span in calls.spans]
        store_own_spans(workspace.id, spans, source=Source.JUDGE)
    rows = []
    for (task, answer, calls), verdict in zip(work, verdicts, strict=True):
        if isinstance(verdict, BaseException):
            raise verdict
        rows.append(Tried(task, answer, verdict, calls))
    return Trial(rows)


def _answered(tasks: RevisionQuerySet, sample: str) -> list[tuple[Revision, Answer]]:
    """The first few tasks for which there is an answer to grade, each with that answer."""
    if not tasks.exists():
        raise ValidationError("Add a task to try this criterion on.")
    tasks = tasks.order_by("position")
    if sample:
        return [(task, Answer("Your sample answer", sample)) for task in tasks[:TASKS_TRIED]]
    attempts = Attempt.objects.exclude(answer=None)
    was_run = Exists(attempts.filter(revision__task_id=OuterRef("task_id")))
    found = []
    for task in tasks.filter(~Q(golden=None, expected_files=[]) | was_run)[:TASKS_TRIED]:
        own = attempts.filter(revision__task_id=task.task_id).select_related("run__benchmark")
        attempt = own.order_by("-id").first()
        found.append((task, _stored_answer(attempt) if attempt else _expected_answer(task)))
    if not found:
        raise ValidationError(
            "There is no answer from a run and no expected answer to grade. Type a sample answer."
        )
    return found


def _stored_answer(attempt: Attempt) -> Answer:
    run = attempt.run
    label = answered_by(attempt).label
    origin = f"The answer of {label} in {run.benchmark.name}, run {run.number}"
    calls, files = attempt.tool_calls or (), attempt.output_files or ()
    return Answer(origin, attempt.answer or "", calls, files)


def _expected_answer(task: Revision) -> Answer:
    return Answer("The expected answer", task.golden or "", files=task.expected_files)


async def _grade(
    grader: Grader, criterion: Definition, task: Revision, answer: Answer, calls: Recording
) -> Verdict:
    if task.expected_files and criterion.kind not in OPEN_FILES:
        return Verdict.error("This task has expected files: use an agent judge or Python.")
    if task.golden is None and criterion.needs_expected_answer:
        return Verdict.error("This task has no expected answer, which the criterion needs.")
    evidence = evidence_of_task(
        calls.workspace_id, task, answer.text, answer.tool_calls, answer.files
    )
    try:
        return await asyncio.wait_for(grader.grade(criterion, evidence, calls), LONGEST_SECONDS)
    except TimeoutError:
        return Verdict.error(f"No verdict within the {LONGEST_SECONDS} seconds of a trial.")
