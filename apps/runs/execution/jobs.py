"""An attempt in a worker's hands, and the steps that take it to an outcome."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from uuid import UUID

from apps.agents.recorded import RecordedAnswers
from apps.agents.specs import AgentSpec
from apps.core.messages import ToolCall
from apps.core.stored_files import FileRef
from apps.engine.agents.answers import Answer, Answerer
from apps.engine.failures import CallError, Cause
from apps.engine.questions import Question
from apps.engine.recording import Recording
from apps.engine.sandbox.api import SandboxError
from apps.engine.spending.teller import CapReachedError
from apps.grading.definitions import Definition, Judge
from apps.grading.grader import Grader
from apps.grading.verdicts import Verdict, combine
from apps.runs.evidence import Task, evidence_of_task
from apps.runs.models import Outcome, Run
from apps.traces.spans import sum_known

OUTCOMES = {True: Outcome.PASSED, False: Outcome.FAILED, None: Outcome.JUDGE_ERROR}
NO_SPANS = (
    "This criterion needs the endpoint's spans, and none arrived. The endpoint must continue the "
    "trace in the traceparent header, and export to this workspace."
)


@dataclass(slots=True)
class Job:
    id: int
    cell_number: int
    spec: AgentSpec
    task: Task
    criteria: list[tuple[int, Definition]]  # With their revisions' ids.
    verdicts: dict[int, Verdict]  # By those ids, as far as it has been graded.
    crashes: int

    tool_calls: list[ToolCall] | None
    output_files: Sequence[FileRef] | None
    answer: str | None
    seconds: float | None
    session_id: UUID | None
    trace_id: UUID | None
    cost: Decimal | None
    earlier_cost: Decimal | None
    judge_cost: Decimal | None
    unpriced_calls: int

    outcome: str = Outcome.NOT_RUN
    score: float | None = None
    error: str = ""
    is_outage: bool = False
    was_tried: bool = False
    # Whether an endpoint's spans came, once the wait for them is over.
    has_spans: bool | None = None
    passages: Sequence[str] = ()

    # What has happened since it was last written.
    newly_answered: bool = False
    agent_calls: Recording | None = None
    judge_calls: list[Recording] = field(default_factory=list)
    grades: list[tuple[int, Verdict, UUID | None]] = field(default_factory=list)

    @property
    def is_done(self) -> bool:
        return self.outcome != Outcome.NOT_RUN

    @property
    def awaits_spans(self) -> bool:
        endpoint = self.spec.endpoint
        if endpoint is None or self.answer is None or self.has_spans is not None:
            return False
        return endpoint.exports_spans or any(self.needs_spans(each) for _, each in self.criteria)

    def needs_spans(self, criterion: Definition) -> bool:
        if not (endpoint := self.spec.endpoint):
            return False
        if endpoint.exports_spans:
            return criterion.needs_tool_calls or isinstance(criterion, Judge)
        return criterion.needs_tool_calls and self.tool_calls is None

    def forget_written(self) -> None:
        self.newly_answered, self.agent_calls, self.judge_calls = False, None, []
        self.grades = []

    def blame(self) -> None:
        self.error = "The worker died each time that it worked on this attempt, even alone."
        if self.answer is None:
            self.outcome, self.score = Outcome.AGENT_ERROR, 0
        else:
            self.outcome = Outcome.JUDGE_ERROR


async def advance(
    job: Job, run: Run, agents: Sequence[Answerer | RecordedAnswers], grader: Grader
) -> None:
    """Answers or grades. An answer is stored before a paid judge sees it, so that takes two."""
    if job.answer is None:
        await _answer(job, run, agents[job.cell_number // run.repeats], grader)
        if job.is_done or job.awaits_spans or any(isinstance(c, Judge) for _, c in job.criteria):
            return
    await _grade(job, run, grader)


async def _answer(job: Job, run: Run, agent: Answerer | RecordedAnswers, grader: Grader) -> None:
    task = job.task
    recording = job.agent_calls = Recording(run.payer, job.spec.label)
    job.was_tried = job.session_id is not None
    try:
        if isinstance(agent, RecordedAnswers):
            answer = _recorded(agent, task)
        else:
            question = Question(task.messages, task.context, task.input_files)
            answer = await agent.answer(question, recording, grader.patience)
    except SandboxError as error:
        raise CallError(Cause.SETUP, str(error)) from error
    except CallError as error:
        job.error = "" if isinstance(error, CapReachedError) else error.message
        if error.cause is Cause.SETUP:
            raise
        job.outcome, job.score = Outcome.AGENT_ERROR, 0
        job.is_outage = error.cause is not Cause.REFUSED
    else:
        job.answer, job.seconds, job.tool_calls = answer.text, answer.seconds, answer.tool_calls
        job.output_files, job.newly_answered, job.error = answer.files or None, True, ""
    finally:
        if recording.spans:
            job.session_id, job.earlier_cost = recording.session_id, job.cost
            job.trace_id = recording.trace_id if job.spec.endpoint else None
        job.cost = sum_known([job.cost, recording.cost])
        job.unpriced_calls += recording.unpriced_calls


def _recorded(answers: RecordedAnswers, task: Task) -> Answer:
    if (text := answers.find(task.key, task.prompt, task.metadata)) is None:
        raise CallError(Cause.REFUSED, f"This task has no answer in {answers.place}.")
    return Answer(text, None)


async def _grade(job: Job, run: Run, grader: Grader) -> None:
    task = job.task
    evidence = evidence_of_task(
        run.workspace_id, task, job.answer, job.tool_calls, job.output_files, job.passages
    )
    for revision_id, criterion in job.criteria:
        if revision_id in job.verdicts:
            continue
        recording = Recording(run.payer, criterion.name)
        try:
            if job.has_spans is False and job.needs_spans(criterion):
                verdict = Verdict.error(NO_SPANS)
            elif task.golden is None and criterion.needs_expected_answer:
                verdict = Verdict.error("The task had no expected answer when it was run.")
            else:
                verdict = await grader.grade(criterion, evidence, recording)
        finally:
            if recording.spans:
                job.judge_calls.append(recording)
                job.judge_cost = sum_known([job.judge_cost, recording.cost])
                job.unpriced_calls += recording.unpriced_calls
        job.grades.append((revision_id, verdict, recording.session_id))
        job.verdicts[revision_id] = verdict
    passed, job.score = combine([(each.weight, job.verdicts[id]) for id, each in job.criteria])
    job.outcome = OUTCOMES[passed]
