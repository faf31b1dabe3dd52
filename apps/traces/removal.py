"""Removing sessions: the expired ones, and one end user's."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import accumulate
from urllib.parse import parse_qsl, quote_plus
from uuid import UUID

from django.db import connection, transaction
from django.db.models import CASCADE, Exists, ManyToOneRel, OuterRef, QuerySet
from django.utils import timezone

from apps.accounts import audit
from apps.accounts.models import Workspace
from apps.core.locks import alone
from apps.traces import locks, rollups
from apps.traces.masking import Masker
from apps.traces.models import Body, Call, Label, Policy, SavedView, Session, Source, Turn, Words
from apps.traces.policy import policy_of

SPARED_BY = (Label.Kind.FEEDBACK, Label.Kind.REVIEW)


def expired(workspace_id: UUID, days: int) -> QuerySet[Session]:
    is_spared = Exists(Label.objects.filter(session=OuterRef("id"), kind__in=SPARED_BY))
    cutoff = timezone.now() - timedelta(days=days)
    return Session.objects.filter(
        ~is_spared, workspace_id=workspace_id, source=Source.REAL, ended_at__lt=cutoff
    )


def remove_expired() -> None:
    with alone("retention") as is_alone:
        if is_alone:
            for policy in Policy.objects.exclude(retention_days=None):
                _expire(policy.workspace, policy.retention_days or 0)


def _expire(workspace: Workspace, days: int) -> None:
    removed = 0
    for so_far in remove_sessions(expired(workspace.id, days)):
        removed = so_far
        if policy_of(workspace).retention_days != days:  # An admin has thought better of it.
            break
    if removed:
        audit.record_for(
            workspace.organization_id,
            "Retention",
            "sessions.expired",
            workspace.name,
            sessions=removed,
        )


def stored_names(workspace: Workspace, user_id: str) -> list[str]:
    """An end user's id as it was sent, and as masking may have stored it."""
    policy = policy_of(workspace)
    policies = (policy, Policy(mask_emails=True, mask_cards=True), Policy(patterns=policy.patterns))
    return list({user_id[:200], *(Masker(each).mask_text(user_id)[:200] for each in policies)})


def sessions_of_user(workspace: Workspace, user_id: str) -> QuerySet[Session]:
    turns = Turn.objects.within(workspace).filter(
        facets__overlap=[f"user={name}" for name in stored_names(workspace, user_id)]
    )
    return Session.objects.filter(
        id__in=list(turns.values_list("session_id", flat=True).distinct())
    )


def forget_user_in_views(workspace: Workspace, user_id: str) -> None:
    for name in stored_names(workspace, user_id):
        for view in SavedView.objects.within(workspace).filter(query__contains=quote_plus(name)):
            if {f"user={name}", f"user!={name}", name} & {v for _, v in parse_qsl(view.query)}:
                view.delete()


def remove_sessions(sessions: QuerySet[Session]) -> Iterator[int]:
    """Removes them a short transaction at a time, and yields how many have gone."""
    oldest = sessions.order_by("ended_at").values_list(
        "id", "workspace_id", "turn_count", "ended_at", named=True
    )
    removed, rest = 0, oldest
    # Going on from the last place skips the spared ones. An empty rest is checked from the start.
    while found := list(rest[: locks.TURNS_AT_ONCE]) or list(oldest[: locks.TURNS_AT_ONCE]):
        first = found[0]
        rest = oldest.filter(ended_at__gte=first.ended_at)
        found = [each for each in found if each.workspace_id == first.workspace_id]
        sizes = accumulate(each.turn_count for each in found)
        fitting = max(1, sum(size <= locks.TURNS_AT_ONCE for size in sizes))
        removed += _remove(first.workspace_id, sessions, [each.id for each in found[:fitting]])
        yield removed


@transaction.atomic
def _remove(workspace_id: UUID, wanted: QuerySet[Session], session_ids: Sequence[UUID]) -> int:
    inside = Turn.objects.filter(session_id__any=session_ids)
    trace_ids = list(inside.values_list("trace_id", flat=True)[: locks.TURNS_AT_ONCE])
    turns = locks.lock_turns(workspace_id, trace_ids)
    locks.lock_sessions(session_ids)
    # A span or a rating may have come since they were chosen.
    still = set(wanted.filter(id__any=session_ids).values_list("id", flat=True))
    turn_ids = [turn.id for turn in turns if turn.session_id in still]
    rollups.subtract(turn_ids)
    for field in Turn._meta.get_fields(include_hidden=True):
        if isinstance(field, ManyToOneRel) and field.on_delete is CASCADE:
            rows = field.remote_field.model._default_manager
            rows.filter(**{f"{field.remote_field.attname}__any": turn_ids}).delete()
    with connection.cursor() as cursor:
        cursor.execute(
            f"""WITH calls AS (DELETE FROM {Call._meta.db_table} WHERE turn_id = ANY(%(turns)s)
                        RETURNING body_id),
                    words AS (DELETE FROM {Words._meta.db_table} WHERE turn_id = ANY(%(turns)s)),
                    turns AS (DELETE FROM {Turn._meta.db_table} WHERE id = ANY(%(turns)s))
                DELETE FROM {Body._meta.db_table} WHERE id = ANY(ARRAY(SELECT body_id
                    FROM calls))""",
            {"turns": turn_ids},
        )
    # A very long session goes over several transactions, and its own row last.
    has_turns = Exists(Turn.objects.filter(session=OuterRef("id")))
    emptied = Session.objects.filter(~has_turns, id__any=still)
    Label.objects.filter(session__in=emptied).delete()
    return emptied.delete()[0]
