"""An attempt in a worker's hands, and the steps that take it to an outcome."""

from dataclasses import dataclass, field
from decimal import Decimal
from uuid import UUID

from apps.agents.providers import find_model
from apps.core.messages import Message, ToolCall
from apps.engine.calls import call_model
from apps.engine.failures import CallError, Cause
from apps.engine.questions import Question
from apps.engine.recording import Recording
from apps.grading.definitions import Definition, ExactMatch
from apps.grading.grader import Grader
from apps.grading.verdicts import Evidence, Verdict, combine
from apps.runs.models import Outcome, Run
from apps.traces.spans import sum_known

OUTCOMES = {True: Outcome.PASSED, False: Outcome.FAILED, None: Outcome.JUDGE_ERROR}


@dataclass(slots=True)
class Job:
    id: int
    cell_number: int
    messages: list[Message]
    context: dict[str, object]
    expected: str | None
    criteria: list[tuple[int, Definition]]  # With their revisions' ids.

    answer: str | None
    tool_calls: list[ToolCall] | None
    seconds: float | None
    session_id: UUID | None
    cost: Decimal | None
    judge_cost: Decimal | None
    unpriced_calls: int
    outcome: str = Outcome.NOT_RUN
    score: float | None = None
    error: str = ""
    is_outage: bool = False

    # What has happened since it was last written.
    newly_answered: bool = False
    agent_calls: Recording | None = None
    judge_calls: list[Recording] = field(default_factory=list)
    grades: list[tuple[int, Verdict, UUID | None]] = field(default_factory=list)

    @property
    def is_done(self) -> bool:
        return self.outcome != Outcome.NOT_RUN

    def forget_written(self) -> None:
        self.newly_answered, self.agent_calls, self.judge_calls = False, None, []


async def advance(job: Job, run: Run, grader: Grader) -> None:
    """Answers or grades. An answer is stored before a paid judge sees it, so that takes two."""
    if job.answer is None:
        await _answer(job, run, grader)
        if job.is_done or not all(isinstance(each, ExactMatch) for _, each in job.criteria):
            return
    await _grade(job, run, grader)


async def _answer(job: Job, run: Run, grader: Grader) -> None:
    spec = run.specs[job.cell_number // run.repeats]
    messages = Question(job.messages, job.context).with_instructions(spec.instructions)
    recording = job.agent_calls = Recording(run.workspace_id, spec.label, run.prices)
    try:
        model = find_model(grader.providers, spec.model)
        reply = await call_model(model, messages, recording, grader.patience)
    except CallError as error:
        job.error = error.message
        if error.cause is Cause.SETUP:
            raise
        job.outcome, job.score = Outcome.AGENT_ERROR, 0
        job.is_outage = error.cause is not Cause.REFUSED
    else:
        job.answer, job.tool_calls, job.seconds = (
            reply.text,
            reply.tool_calls or None,
            reply.seconds,
        )
        job.newly_answered = True
    finally:
        job.session_id = recording.session_id
        job.cost = sum_known([job.cost, recording.cost])
        job.unpriced_calls += recording.unpriced_calls


async def _grade(job: Job, run: Run, grader: Grader) -> None:
    answer, calls = job.answer or "", job.tool_calls or ()
    evidence = Evidence(job.messages, answer, job.expected, job.context, calls)
    grades, weighted = [], []
    for revision_id, criterion in job.criteria:
        recording = Recording(run.workspace_id, criterion.name, run.prices)
        try:
            verdict = await grader.grade(criterion, evidence, recording)
        finally:
            if recording.spans:
                job.judge_calls.append(recording)
                job.judge_cost = sum_known([job.judge_cost, recording.cost])
                job.unpriced_calls += recording.unpriced_calls
        grades.append((revision_id, verdict, recording.session_id))
        weighted.append((criterion.weight, verdict))
    passed, job.score = combine(weighted)
    job.outcome, job.grades = OUTCOMES[passed], grades
