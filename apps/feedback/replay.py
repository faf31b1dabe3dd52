"""Asks a tied judge, and its unsaved edit, about the rated answers that they have not seen."""

import time
from collections import Counter, deque
from collections.abc import Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing, suppress
from typing import NamedTuple

from django.core.exceptions import ObjectDoesNotExist, ValidationError
from django.db import transaction
from django.urls import reverse

from apps.accounts.actors import Actor, actor_for
from apps.accounts.models import Membership, Workspace
from apps.agents.providers import providers_of
from apps.core.locks import alone
from apps.core.models import Operation
from apps.core.operations import Progress, operation, start_operation
from apps.core.text import counted
from apps.engine import loop
from apps.engine.calls import Patience
from apps.engine.failures import CallError
from apps.engine.recording import Recording
from apps.engine.spending.budgets import Payer
from apps.feedback import tuning
from apps.feedback.answers import evidence_of
from apps.feedback.calibration import Study
from apps.feedback.models import Calibration, Judgement
from apps.grading.grader import Grader
from apps.grading.library import AnyJudge
from apps.grading.verdicts import Verdict
from apps.runs.models import Attempt
from apps.traces.models import Source, Turn
from apps.traces.reach import Reach
from apps.traces.store import store_own_spans

KIND = "feedback.replay"
AT_ONCE = 16
PATIENCE = Patience(timeout=120, tries=4)
MOST_SILENT = 2 * AT_ONCE  # In a row. After that the provider is taken to be down.


class Call(NamedTuple):
    judge: AnyJudge
    row: Judgement
    recording: Recording


@transaction.atomic
def start_replay(
    *, actor: Actor, calibration: Calibration, change: tuning.Edit | None = None
) -> Operation:
    if change and change.model_dump(exclude_none=True):
        tuning.edit(calibration=calibration, change=change)
    return start_operation(
        KIND,
        f"Replaying {calibration.definition['name']}",
        workspace_id=calibration.workspace_id,
        user_id=actor.user.id,
        calibration_id=calibration.id,
        member_id=actor.membership.id,
    )


@operation(KIND)
def replay(work: Operation) -> Iterator[Progress]:
    # Two at once would both pay for the answers that neither had stored yet.
    while True:
        with alone((KIND, work.arguments["calibration_id"])) as is_alone:
            if is_alone:
                yield from _replay(work)
                return
        yield Progress(0, 0)
        time.sleep(1)


def _replay(work: Operation) -> Iterator[Progress]:
    calibration = Calibration.objects.filter(id=work.arguments["calibration_id"]).first()
    member = Membership.objects.filter(id=work.arguments["member_id"]).first()
    if not (calibration and member):
        raise ValidationError("The judge was untied, or whoever started this has left.")
    workspace = calibration.workspace
    calls = _calls(Study(calibration, Reach.of(actor_for(member))))
    path = reverse("feedback:judge", args=[workspace.slug, calibration.id])
    total, counts = len(calls), Counter[str]()
    yield Progress(0, total, path=path)
    grader = Grader(providers_of(workspace.organization), calibration.model, PATIENCE)
    try:
        with closing(_judge_all(workspace, grader, calls)) as batches:
            for batch in batches:
                counts.update(batch)
                yield Progress(counts.total(), total, path=path)
    except CallError as error:
        raise ValidationError(error.message) from None
    summary = f"Judged {counted(counts['judged'] + counts['errors'], 'answer')}."
    if counts["errors"]:
        summary += f" Of those, {counts['errors']:,} ended in a judge error."
    if counts["unanswered"]:
        summary += f" The model did not reply to {counts['unanswered']:,} more: replay to retry."
    result = {name: counts[name] for name in ("judged", "errors", "unanswered")}
    yield Progress(total, total, summary, path, result)


def _calls(study: Study) -> deque[Call]:
    """The saved judge and the edit advance together, so a stopped replay still compares them."""
    payer = Payer.of(study.calibration.workspace)
    judges = [
        (judge, study.fingerprint(judge), {each.subject for each in study.unjudged(judge)})
        for judge in filter(None, (study.draft, study.judge))
    ]
    return deque(
        Call(
            judge,
            Judgement(
                **each.subject._asdict(),
                fingerprint=fingerprint,
                name=judge.name,
                is_trial=judge is study.draft,
            ),
            Recording(payer, judge.name),
        )
        for each in study.rated
        for judge, fingerprint, wanted in judges
        if each.subject in wanted
    )


def _judge_all(
    workspace: Workspace, grader: Grader, calls: deque[Call]
) -> Generator[list[str], None, None]:
    """Yields, at least once a second, how each call that has just been stored went."""
    flying: dict[Future[Verdict], Call] = {}
    width, silent = 1, 0  # The first goes alone, so that a wrong key is tried once.
    try:
        while calls or flying:
            while calls and len(flying) < width:
                call = calls.popleft()
                with suppress(ObjectDoesNotExist):  # Deleted since it was rated.
                    grading = grader.grade(call.judge, evidence_of(call.row), call.recording)
                    flying[loop.submit(grading)] = call
            ended = {each: flying[each] for each in wait(flying, 1, FIRST_COMPLETED).done}
            _store(workspace, ended)
            flying = {each: call for each, call in flying.items() if each not in ended}
            went = []
            for future, call in ended.items():
                verdict, width = future.result(), AT_ONCE
                silent = 0 if call.recording.has_replies else silent + 1
                if silent == MOST_SILENT:
                    raise ValidationError(verdict.reason)
                has_erred = verdict.passed is None
                went.append("unanswered" if silent else "errors" if has_erred else "judged")
            yield went
    finally:
        # Even after Stop or a failure, since the calls under way are paid for.
        wait(flying)
        _store(workspace, flying)


@transaction.atomic
def _store(workspace: Workspace, ended: dict[Future[Verdict], Call]) -> None:
    """With no reply from the model there is no verdict to keep, so a later replay asks again."""
    rows = []
    for future, (_, row, recording) in ended.items():
        if _is_from_a_chat(row):
            recording.forget_text()
        if recording.has_replies and not future.exception():
            verdict = future.result()
            row.score, row.passed, row.reason = verdict.score, verdict.passed, verdict.reason
            rows.append(row)
    turns = Turn.objects.only("id").in_bulk({each.turn_id for each in rows} - {None})
    attempts = Attempt.objects.only("id").in_bulk({each.attempt_id for each in rows} - {None})
    Judgement.objects.bulk_create(e for e in rows if e.turn_id in turns or e.attempt_id in attempts)
    spans = [span for call in ended.values() for span in call.recording.spans]
    store_own_spans(workspace.id, spans, source=Source.JUDGE)


def _is_from_a_chat(row: Judgement) -> bool:
    return row.attempt is None or row.attempt.revision.origin is not None
