"""The answers that people rate, whether a traced turn's or a run's attempt's."""

from urllib.parse import urlencode

from django.urls import reverse

from apps.accounts.models import User, Workspace
from apps.core.messages import Message
from apps.feedback.models import AboutAnswer, Rating, Scorecard
from apps.grading.verdicts import Evidence
from apps.runs.evidence import evidence_of_attempt
from apps.runs.selectors import answered_by
from apps.traces.conversation import Exchange, exchanges


def evidence_of_exchange(exchange: Exchange) -> Evidence:
    asked: Message = {"role": "user", "content": exchange.question}
    return Evidence(
        [*exchange.earlier_messages(), asked],
        exchange.answer,
        tool_calls=exchange.tool_calls(),
        passages=exchange.passages,
    )


def evidence_of(row: AboutAnswer) -> Evidence:
    """Reviewers and judges see the same."""
    if row.attempt:
        return evidence_of_attempt(row.attempt)
    assert row.turn
    return evidence_of_exchange(exchanges([row.turn])[0])


def blank_rating(
    answer: AboutAnswer, workspace: Workspace, scorecard: Scorecard, reviewer: User
) -> Rating:
    """Unsaved. It keeps the scorecard as it is now, whatever edits follow."""
    rating = Rating(
        workspace=workspace, scorecard=scorecard, version=scorecard.latest, reviewer=reviewer
    )
    if attempt := answer.attempt:
        rating.attempt, rating.answered_at = attempt, attempt.run.created_at
        rating.skill_version = ", ".join(map(str, answered_by(attempt).skills))
    elif turn := answer.turn:
        rating.turn, rating.answered_at = turn, turn.started_at
        rating.skill_version = turn.skill_version or turn.skill
    return rating


def page_of(workspace: Workspace, row: AboutAnswer) -> str:
    """It reads `turn` or `attempt__run`, so lists should select those along."""
    if attempt := row.attempt:
        value, repeat = divmod(attempt.cell_number, attempt.run.repeats)
        path = reverse("runs:task", args=[workspace.slug, attempt.run_id, attempt.task_number])
        return f"{path}?{urlencode({'repeat': f'{value}.{repeat + 1}'})}"
    assert row.turn
    path = reverse("traces:session", args=[workspace.slug, row.turn.session_id])
    return f"{path}?turn={row.turn.trace_id.hex}#turn-{row.turn.trace_id.hex}"


def title_of(row: AboutAnswer) -> str:
    """It reads `turn` or `attempt__revision`."""
    return row.attempt.revision.prompt if row.attempt else row.turn.title if row.turn else ""
