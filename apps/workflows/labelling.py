"""A chat's workflow labels: what people decided, then what rules say, then what it means."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from uuid import UUID

from django.db.models import Exists, OuterRef, QuerySet

from apps.core.bulk import copy_rows
from apps.traces.conditions import NO_WORKFLOW
from apps.traces.labels import COLUMNS
from apps.traces.locks import lock_sessions
from apps.traces.models import UNCLASSIFIED, Label, Session, Source
from apps.workflows.models import Decision, Meaning, Workflow

MOST_WORKFLOWS_A_CHAT = 5
PERSON, RULE, MEANING = "person", "rule", "meaning"
Mark = tuple[UUID, str, str]  # A label's ref, name and value.
FITS_NONE: Mark = (UNCLASSIFIED, NO_WORKFLOW, "")


def labels(workspace_id: UUID) -> QuerySet[Label]:
    return Label.objects.filter(workspace_id=workspace_id, kind=Label.Kind.WORKFLOW)


def on_same_chat(others: QuerySet[Label]) -> Exists:
    return Exists(others.filter(session_id=OuterRef("session_id")))


def chats(workspace_id: UUID) -> QuerySet[Session]:
    return Session.objects.filter(workspace_id=workspace_id, source=Source.REAL)


def lock_chats(workspace_id: UUID, session_ids: Collection[UUID]) -> list[Session]:
    """Those that are real work, and still there."""
    lock_sessions(session_ids)
    return list(chats(workspace_id).filter(id__any=list(session_ids)).only("facets"))


def relabel(
    workspace_id: UUID,
    sessions: Sequence[Session],
    matches: Mapping[UUID, Sequence[UUID]] | None = None,
    *,
    adding: UUID | None = None,
) -> list[UUID]:
    """For locked chats, under the taxonomy's lock. Returns those whose labels changed.

    `matches` gives their workflows by meaning. Without it they keep those that they have, and gain
    `adding`.
    """
    ids = [each.id for each in sessions]
    active = Workflow.objects.filter(workspace_id=workspace_id, archived_at=None).order_by("id")
    names, rules = _names_and_rules(active)
    theirs = Label.objects.filter(session_id__any=ids, kind=Label.Kind.WORKFLOW)
    held: dict[UUID, list[Mark]] = defaultdict(list)
    for chat, ref, name, how in theirs.order_by("id").values_list(
        "session_id", "ref", "name", "value"
    ):
        held[chat].append((ref, name, how))
    decided: dict[UUID, dict[UUID, bool]] = defaultdict(dict)
    for decision in Decision.objects.filter(session_id__any=ids).order_by("created_at"):
        decided[decision.session_id][decision.workflow_id] = decision.belongs
    read = set(Meaning.objects.filter(session_id__any=ids).values_list("session_id", flat=True))

    changed: dict[UUID, list[Mark]] = {}
    for session in sessions:
        had = held[session.id]
        if matches is None:
            meant = [*filter(None, [adding]), *(ref for ref, _, how in had if how == MEANING)]
            # Until the model has seen a chat, nobody knows that it fits nothing.
            is_known = any(session.id in read or how in (MEANING, "") for _, _, how in had)
        else:
            meant, is_known = list(matches[session.id]), True
        ruled = sorted(ref for facet in session.facets for ref in rules.get(facet, ()))
        marks = _marks(names, decided[session.id], ruled, meant)
        if is_known and not marks:
            marks = [FITS_NONE]
        if marks != had:
            changed[session.id] = marks
    if changed:
        theirs.filter(session_id__any=list(changed)).delete()
        rows = (
            (workspace_id, session_id, None, Label.Kind.WORKFLOW, *mark)
            for session_id, marks in changed.items()
            for mark in marks
        )
        copy_rows(Label, COLUMNS, rows)
    return list(changed)


def _names_and_rules(
    workflows: QuerySet[Workflow],
) -> tuple[dict[UUID, str], dict[str, list[UUID]]]:
    """The rules go by the facet that a session must have."""
    names: dict[UUID, str] = {}
    rules: dict[str, list[UUID]] = defaultdict(list)
    for ref, name, agents, skills in workflows.values_list("id", "name", "agents", "skills"):
        names[ref] = name
        for key, values in (("agent", agents), ("skill", skills)):
            for value in values:
                rules[f"{key}={value}"].append(ref)
    return names, rules


def _marks(
    names: Mapping[UUID, str],
    decided: Mapping[UUID, bool],
    ruled: Iterable[UUID],
    meant: Iterable[UUID],
) -> list[Mark]:
    found: dict[UUID, Mark] = {}
    for how, refs in ((PERSON, decided), (RULE, ruled), (MEANING, meant)):
        for ref in refs:
            if ref in names and decided.get(ref, True):
                found.setdefault(ref, (ref, names[ref], how))
    return list(found.values())[:MOST_WORKFLOWS_A_CHAT]
