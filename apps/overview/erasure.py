"""Erasing one end user: sessions, feedback, workflow examples, and on request copied tasks."""

from collections.abc import Iterator

from django.db import transaction
from django.db.models import Q, QuerySet
from django.db.models.fields.json import KT
from django.utils.crypto import salted_hmac

from apps.accounts import audit
from apps.accounts.actors import Actor
from apps.accounts.models import Workspace
from apps.core import keeping
from apps.core.models import Operation
from apps.core.operations import Progress, start_operation
from apps.core.text import ERASED, counted
from apps.datasets.models import Revision
from apps.feedback import giving
from apps.feedback.models import Feedback, Judgement, Rating
from apps.runs.models import Attempt, Grade, Overrule
from apps.traces import removal
from apps.traces.models import Session, Turn
from apps.workflows.erasing import forget_examples


def _pseudonym(user_id: str) -> str:
    """The audit log must show that it was done without keeping the id."""
    return "End user " + salted_hmac("erased user", user_id, algorithm="sha256").hexdigest()[:12]


def copied_tasks(
    workspace: Workspace, user_id: str, sessions: QuerySet[Session] | None = None
) -> QuerySet[Revision]:
    """Every revision, in every version. A session may have named its user only after the copy."""
    theirs = Q(origin__userIds__has_any_keys=removal.stored_names(workspace, user_id))
    if sessions is not None:
        traces = Turn.objects.filter(session__in=sessions).values_list("trace_id", flat=True)
        theirs |= Q(trace__any=[each.hex for each in traces])
    copied = Revision.objects.filter(dataset__workspace=workspace, origin__isnull=False)
    return copied.alias(trace=KT("origin__traceId")).filter(theirs)


def feedback_of_user(workspace: Workspace, user_id: str) -> QuerySet[Feedback]:
    """What their application sent, on anyone's trace or on one that never came."""
    names = removal.stored_names(workspace, user_id)
    return Feedback.objects.within(workspace).filter(author=None, user_id__in=names)


@transaction.atomic
def start_erasure(
    *, actor: Actor, workspace: Workspace, user_id: str, blank_tasks: bool
) -> Operation:
    sessions = removal.sessions_of_user(workspace, user_id)
    # Once the sessions are gone, only the tasks themselves can say whose they were.
    for task in copied_tasks(workspace, user_id, sessions).exclude(
        id__in=copied_tasks(workspace, user_id)
    ):
        assert task.origin
        task.origin["userIds"].append(user_id[:200])
        task.save(update_fields=["origin"])
    what = {"workspace": workspace.name, "sessions": sessions.count()}
    audit.record(actor, "end_user.erased", _pseudonym(user_id), before=what)
    if blank_tasks and (
        task_ids := set(copied_tasks(workspace, user_id).values_list("task_id", flat=True))
    ):
        audit.record(
            actor, "tasks.blanked", _pseudonym(user_id), before={"tasks": sorted(task_ids)}
        )
    return start_operation(
        "erase",
        "Erase an end user",
        workspace_id=workspace.id,
        user_id=actor.user.id,
        end_user=user_id,
        blank_tasks=blank_tasks,
    )


def erase(workspace: Workspace, end_user: str, blank_tasks: bool) -> Iterator[Progress]:
    sessions = removal.sessions_of_user(workspace, end_user)
    total = sessions.count()
    entries = giving.remove(feedback_of_user(workspace, end_user))
    # Feedback that has not been placed on its turn yet would not go with it.
    traces = Turn.objects.filter(session__in=sessions).values("trace_id")
    giving.remove(Feedback.objects.within(workspace).filter(turn=None, trace_id__in=traces))
    examples = forget_examples(workspace, sessions, removal.stored_names(workspace, end_user))
    for removed in removal.remove_sessions(sessions):
        yield Progress(removed, total)
    removal.forget_user_in_views(workspace, end_user)
    copied = copied_tasks(workspace, end_user)
    tasks = counted(copied.values("task_id").distinct().count(), "task")
    summary = f"Erased {counted(total, 'session')}."
    if entries:
        summary += f" Removed {counted(entries, 'piece')} of feedback."
    if examples:
        summary += f" Removed {counted(examples, 'workflow example')}."
    if copied.exists():
        summary += f" Blanked {tasks}." if blank_tasks else f" Kept {tasks} copied from them."
        if blank_tasks:
            _blank(workspace, copied)
    keeping.forget_all()
    yield Progress(total, total, summary)


def _blank(workspace: Workspace, revisions: QuerySet[Revision]) -> None:
    """The one change that a saved version allows. Scores stay, and every text goes."""
    attempts = Attempt.objects.filter(revision__in=revisions)
    grades = Grade.objects.filter(attempt__in=attempts)
    traced = [
        each for rows in (attempts, grades) for each in rows.values_list("session_id", flat=True)
    ]
    for _ in removal.remove_sessions(
        Session.objects.within(workspace).filter(id__any=list(filter(None, traced)))
    ):
        pass
    with transaction.atomic():
        _blank_what_was_said(attempts)
        grades.update(reason=ERASED, session_id=None)
        attempts.exclude(answer=None).update(answer=ERASED)
        attempts.exclude(error="").update(error=ERASED)
        attempts.update(tool_calls=None, output_files=None, session_id=None, trace_id=None)
        revisions.update(input_files=[], expected_files=[])  # The sweep then removes them.
        revisions.update(
            prompt=ERASED, golden=ERASED, earlier_messages=[], context={}, metadata={}, origin=None
        )


def _blank_what_was_said(attempts: QuerySet[Attempt]) -> None:
    Feedback.objects.filter(attempt__in=attempts).exclude(comment="").update(comment=ERASED)
    Judgement.objects.filter(attempt__in=attempts).update(reason=ERASED)
    Overrule.objects.filter(grade__attempt__in=attempts).update(reason=ERASED)
    for rating in Rating.objects.filter(attempt__in=attempts).select_for_update():
        texts = {key: ERASED for key, answer in rating.answers.items() if isinstance(answer, str)}
        rating.answers, rating.draft = rating.answers | texts, None
        rating.save(update_fields=["answers", "draft"])
