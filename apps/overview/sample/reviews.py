"""Feedback and ratings in the sample workspace. Programs give them, each by its own rules."""

import re
import time
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from apps.accounts.actors import Actor
from apps.accounts.models import Membership, User, Workspace
from apps.agents.models import Skill
from apps.benchmarks.models import Benchmark
from apps.core.operations import Progress
from apps.datasets.from_traces import add_turns
from apps.datasets.services import create_dataset
from apps.feedback import filling, giving, reviewing, slots
from apps.feedback.answers import evidence_of
from apps.feedback.models import Calibration, Feedback, Queue, Scorecard
from apps.feedback.questions import Option, Question
from apps.overview.sample import programs, shop
from apps.overview.sample.help_desks import HELP_DESKS
from apps.overview.sample.live_work import add_workflows
from apps.overview.sample.workspace import COURTEOUS, JUDGE_MODEL
from apps.runs.models import Grade, Run, Status
from apps.runs.overruling import overrule
from apps.traces.conversation import exchanges
from apps.traces.locks import lock_traces
from apps.traces.models import Source, Turn, Unfinished
from apps.traces.sampling import sampled

STEPS = ("No figure is given", "A figure alone", "A figure and its sum", "Every rule is named")
QUESTIONS = (
    Question(key="right", kind="yes_no", text="Is the amount right?", weight=2),
    Question(key="kind", kind="yes_no", text="Is it kind to the customer?"),
    Question(
        key="clear",
        kind="scale",
        text="How well does it explain the amount?",
        options=[Option(label=each) for each in STEPS],
    ),
    Question(
        key="better",
        kind="text",
        text="What should it have said?",
        required=False,
        is_correction=True,
    ),
)
AMOUNT = re.compile(r"\*\*(.+)\*\*")


def finish_sample(workspace: Workspace) -> Iterator[Progress]:
    """What must wait for the workers' part."""
    unfinished = Unfinished.objects.filter(workspace_id=workspace.id)
    runs = Run.objects.within(workspace).filter(benchmark__name__in=("Refund clerks", HELP_DESKS))
    while runs.filter(finished_at=None).exists() or unfinished.exists():
        yield Progress(0, 0)
        time.sleep(0.5)
    with transaction.atomic():
        if not Queue.objects.within(workspace).exists():
            # All at once: one by one, they would deadlock with the monitor that is grading them.
            turns = Turn.objects.within(workspace).filter(source=Source.REAL)
            lock_traces(workspace.id, turns.values_list("trace_id", flat=True))
            add_workflows(workspace)
            _give_feedback(workspace)
            _copy_failed_chats(workspace)
            clerks = runs.exclude(benchmark__name=HELP_DESKS)
            _review(clerks.latest("number"))
            _overrule_a_cold_refusal(clerks.earliest("number"))
            for run in runs.filter(benchmark__name=HELP_DESKS, number=1, status=Status.COMPLETED):
                Benchmark.objects.filter(id=run.benchmark_id).update(pinned_run_id=run.id)


def _copy_failed_chats(workspace: Workspace) -> None:
    dataset = create_dataset(
        workspace=workspace,
        owner=None,
        name="Chats that went wrong",
        description="Copied from traces. It is a draft: give each an expected answer, then save.",
    )
    failed = Turn.objects.within(workspace).filter(source=Source.REAL, errors__gt=0)
    add_turns(dataset=dataset, turns=list(failed.order_by("started_at")), keep_answers=False)


def _give_feedback(workspace: Workspace) -> None:
    turns = Turn.objects.within(workspace).filter(sampled(25), source=Source.REAL)
    for each in exchanges(list(turns)):
        said: dict[str, Any] = {"positive": True}
        if each.answer.startswith(("I do not", "I could not")):
            said = {"positive": False, "comment": "That did not answer my question."}
        subject = giving.Subject(Feedback.About.TURN, each.turn.trace_id)
        given = giving.give(
            workspace=workspace, subject=subject, giver=each.turn.user_id, said=said
        )
        Feedback.objects.filter(id=given.feedback.id).update(
            created_at=each.turn.ended_at, updated_at=each.turn.ended_at
        )


def _review(run: Run) -> None:
    workspace = run.workspace
    scorecard = Scorecard.objects.create(
        organization=workspace.organization,
        workspace=workspace,
        name="Refund answers",
        description=f"The policy: {shop.POLICY}",
        latest_version=1,
    )
    scorecard.skills.set(Skill.objects.within(workspace))
    scorecard.versions.create(number=1, stored_questions=[each.model_dump() for each in QUESTIONS])
    Calibration.objects.create(
        workspace=workspace,
        scorecard=scorecard,
        question_key="kind",
        definition=COURTEOUS.as_json(),
        model=JUDGE_MODEL,
        fingerprint=COURTEOUS.fingerprint(JUDGE_MODEL),
    )
    checked = Queue.objects.create(workspace=workspace, name="Check the judge", scorecard=scorecard)
    filling.add_attempts(queue=checked, run=run, count=210)
    _rate(checked, "strict", 200)
    chats = Queue.objects.create(
        workspace=workspace,
        name="Refund chats",
        scorecard=scorecard,
        ratings_needed=2,
        dataset=run.versions.get().dataset,
    )
    refunds = Turn.objects.within(workspace).filter(source=Source.REAL, agent="refunds")
    of_the_week = Q(started_at__gte=timezone.now() - timedelta(days=6))
    filling.add_now(chats, refunds.filter(sampled(40), ~of_the_week), is_random=True)
    _rate(chats, "strict", 50)
    _rate(chats, "lenient", 35)
    # Enough of the monitor's own answers to correct its pass rate by.
    week = Queue.objects.create(workspace=workspace, name="This week", scorecard=scorecard)
    _rate(week, "strict", filling.add_now(week, refunds.filter(of_the_week), is_random=True))


def _program(temper: str) -> User:
    email = f"{temper}-program@sample.invalid"
    return User.objects.get_or_create(email=email, is_program=True, password="!")[0]


def _overrule_a_cold_refusal(run: Run) -> None:
    kind = Grade.objects.filter(attempt__run=run, criterion__name=COURTEOUS.name, passed=True)
    refusals = kind.filter(attempt__answer__contains="$0.00", grading_pass=run.grading_pass)
    guest = Membership(user=_program("strict"), organization=run.workspace.organization)
    first_task = refusals.order_by("attempt__task_number").values("attempt__task_number")[:1]
    for grade in refusals.filter(attempt__task_number=first_task):
        overrule(
            actor=Actor(guest, frozenset(), [run.workspace], evals_is_on=True),
            run=run,
            grade_id=grade.id,
            passed=False,
            reason="It says sorry, but refuses and offers nothing.",
        )


def _rate(queue: Queue, temper: str, count: int) -> None:
    reviewer = _program(temper)
    queue.assignments.create(reviewer=reviewer)
    for _ in range(count):
        if rating := slots.next_rating(queue=queue, reviewer=reviewer):
            evidence = evidence_of(rating)
            answers = _opinion(evidence.messages[-1]["content"], evidence.answer, temper)
            reviewing.submit(rating=rating, answers=answers)


def _opinion(question: str, answer: str, temper: str) -> dict[str, Any]:
    """Unlike the judge, the strict one finds no kindness in a refusal that offers nothing."""
    right = programs.clerk(question, rules=programs.EVERY_RULE)
    is_right = AMOUNT.findall(answer) == AMOUNT.findall(right)
    is_cold = temper == "strict" and "$0.00" in answer
    explains = 3 if is_right and answer.count(". ") > 2 else 2 if "come to" in answer else 1
    said = {
        "right": is_right,
        "kind": bool(programs.COURTESY.search(answer)) and not is_cold,
        "clear": explains if "$" in answer else 0,
    }
    return said if is_right or temper != "strict" else said | {"better": right}
