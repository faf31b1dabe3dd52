"""Making, changing, merging and archiving workflows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import ManyToOneRel, OuterRef, Value
from django.db.models.functions import Lower, Replace
from django.utils import timezone

from apps.accounts import audit
from apps.accounts.actors import Actor
from apps.accounts.models import Workspace
from apps.core.text import storable
from apps.traces.conditions import NO_WORKFLOW
from apps.traces.models import UNCLASSIFIED, SavedView
from apps.workflows import events, selectors, versions
from apps.workflows.labelling import labels, on_same_chat
from apps.workflows.models import Decision, Workflow

MOST_WORKFLOWS = MOST_EXAMPLES = 500
MOST_RULES = 100
LONGEST_NAME, LONGEST_RULE, LONGEST_TEXT = 100, 200, 2000
# The trace filter gives these a meaning of its own.
RESERVED = (NO_WORKFLOW.casefold(), "any")


@dataclass(frozen=True)
class Description:
    name: str
    description: str = ""
    examples: Sequence[str] = ()
    agents: Sequence[str] = ()
    skills: Sequence[str] = ()

    @classmethod
    def of(cls, workflow: Workflow) -> Self:
        return cls(**{each.name: getattr(workflow, each.name) for each in fields(cls)})


def one_line(text: str) -> str:
    return " ".join(storable(text).split())


@transaction.atomic
def create(*, actor: Actor, workspace: Workspace, wanted: Description) -> Workflow:
    versions.lock(workspace.id)
    _check_room(workspace)
    workflow = Workflow(workspace=workspace)
    _save(workflow, wanted)
    audit.record(actor, "workflow.created", workflow.name, after=_terms(workflow))
    return workflow


@transaction.atomic
def change(*, actor: Actor, workflow: Workflow, wanted: Description) -> None:
    lock_active(workflow)
    before, had = _terms(workflow), set(workflow.examples)
    _save(workflow, wanted)
    if workflow.name != before["name"]:
        labels(workflow.workspace_id).filter(ref=workflow.id).update(name=workflow.name)
    after = _terms(workflow) | {"new_examples": len(set(workflow.examples) - had) or None}
    audit.record(actor, "workflow.changed", workflow.name, before=before, after=after)


@transaction.atomic
def archive(*, actor: Actor, workflow: Workflow) -> None:
    """Its examples, rules and decisions are kept for a restore."""
    _lock(workflow)
    if workflow.archived_at:
        return
    workflow.archived_at = timezone.now()
    workflow.save(update_fields=["archived_at"])
    filed = labels(workflow.workspace_id)
    if selectors.workflows(workflow.workspace).exists():
        own = filed.filter(ref=workflow.id)
        own.filter(on_same_chat(filed.exclude(ref=workflow.id))).delete()
        own.update(ref=UNCLASSIFIED, name=NO_WORKFLOW, value="")
    else:
        filed.delete()
    versions.bump(workflow.workspace_id)
    audit.record(actor, "workflow.archived", workflow.name)


@transaction.atomic
def restore(*, actor: Actor, workflow: Workflow) -> None:
    _lock(workflow)
    if not workflow.archived_at:
        return
    if workflow.merged_into:
        raise ValidationError(
            f"“{workflow.name}” is part of “{workflow.merged_into.name}” now. A merge is final."
        )
    _check_room(workflow.workspace)
    if _is_taken(workflow, workflow.name):
        raise ValidationError(f"Another workflow is named “{workflow.name}” now. Rename it first.")
    workflow.archived_at = None
    workflow.save(update_fields=["archived_at"])
    versions.bump(workflow.workspace_id)
    audit.record(actor, "workflow.restored", workflow.name)


@transaction.atomic
def merge(*, actor: Actor, workflow: Workflow, into: Workflow) -> None:
    if into.id == workflow.id or into.workspace_id != workflow.workspace_id:
        raise ValidationError("Choose another workflow of this workspace to merge it into.")
    lock_active(workflow)
    lock_active(into)
    lists = ("examples", "agents", "skills")
    joined = {name: getattr(into, name) + getattr(workflow, name) for name in lists}
    try:
        _save(into, replace(Description.of(into), **joined))
    except ValidationError as error:
        raise ValidationError(["Together they are too large.", *error.messages]) from None
    Workflow.objects.filter(id=into.id).update(
        example_users=workflow.example_users | into.example_users
    )
    _merge_decisions(workflow, into)
    _merge_labels(workflow, into)
    _move_references(workflow, into)
    SavedView.objects.within(into.workspace).filter(query__contains=str(workflow.id)).update(
        query=Replace("query", Value(str(workflow.id)), Value(str(into.id)))
    )
    for listener in events.when_merged:
        listener(workflow.id, into.id)
    workflow.examples, workflow.agents, workflow.skills = [], [], []
    workflow.archived_at, workflow.merged_into = timezone.now(), into
    workflow.save()
    versions.bump(into.workspace_id)
    audit.record(actor, "workflow.merged", workflow.name, after={"into": into.name})


def _merge_decisions(workflow: Workflow, into: Workflow) -> None:
    """A chat that belongs to either belongs to the two together, whatever was said of the other."""
    for one, other in ((workflow, into), (into, workflow)):
        in_other = on_same_chat(labels(into.workspace_id).filter(ref=other.id))
        one.decisions.filter(in_other, belongs=False).delete()
    workflow.decisions.filter(session__in=into.decisions.values("session")).delete()
    Decision.objects.filter(workflow=workflow).update(workflow=into)


def _merge_labels(workflow: Workflow, into: Workflow) -> None:
    """A chat that has both keeps the better of the two places."""
    both = labels(into.workspace_id).filter(ref__in=[workflow.id, into.id])
    both.filter(on_same_chat(both.filter(id__lt=OuterRef("id")))).delete()
    both.filter(ref=workflow.id).update(ref=into.id, name=into.name)


def _move_references(workflow: Workflow, into: Workflow) -> None:
    """Later apps' foreign keys, and the rows that stand behind their many-to-many fields."""
    for relation in Workflow._meta.get_fields(include_hidden=True):
        if not isinstance(relation, ManyToOneRel):
            continue
        name, model = relation.field.name, relation.field.model
        theirs = model._base_manager.filter(**{name: workflow})
        if model._meta.auto_created:
            (owner,) = {each.name for each in model._meta.fields if each.is_relation} - {name}
            has_both = model._base_manager.filter(**{name: into}).values(owner)
            theirs.filter(**{f"{owner}__in": has_both}).delete()
        theirs.update(**{name: into})


def _lock(workflow: Workflow) -> None:
    versions.lock(workflow.workspace_id)
    workflow.refresh_from_db()


def lock_active(workflow: Workflow) -> None:
    _lock(workflow)
    if workflow.archived_at:
        raise ValidationError(f"“{workflow.name}” is archived.")


def _check_room(workspace: Workspace) -> None:
    if selectors.workflows(workspace).count() >= MOST_WORKFLOWS:
        raise ValidationError(
            f"A workspace has at most {MOST_WORKFLOWS} workflows. Merge or archive some."
        )


def _is_taken(workflow: Workflow, name: str) -> bool:
    others = selectors.workflows(workflow.workspace).exclude(id=workflow.id)
    return others.alias(lower=Lower("name")).filter(lower=Lower(Value(name))).exists()


def _save(workflow: Workflow, wanted: Description) -> None:
    name, description = one_line(wanted.name), storable(wanted.description).strip()
    if not 0 < len(name) <= LONGEST_NAME:
        raise ValidationError({"name": f"Give it a name of at most {LONGEST_NAME} characters."})
    if name.casefold() in RESERVED:
        raise ValidationError({"name": f"“{name}” already means something in filters."})
    if _is_taken(workflow, name):
        raise ValidationError({"name": f"There is already a workflow named “{name}”."})
    if len(description) > LONGEST_TEXT:
        raise ValidationError(
            {"description": f"A description has at most {LONGEST_TEXT:,} characters."}
        )
    tidy = Description(
        name,
        description,
        _listed("examples", map(one_line, wanted.examples), MOST_EXAMPLES, LONGEST_TEXT),
        _listed("agents", wanted.agents, MOST_RULES, LONGEST_RULE),
        _listed("skills", wanted.skills, MOST_RULES, LONGEST_RULE),
    )
    if tidy != Description.of(workflow):
        vars(workflow).update(vars(tidy))
        workflow.save()
        versions.bump(workflow.workspace_id)


def _listed(field: str, given: Iterable[str], most: int, longest: int) -> list[str]:
    values = list(dict.fromkeys(filter(None, (storable(each).strip() for each in given))))
    if len(values) > most:
        raise ValidationError({field: f"A workflow has at most {most} {field}."})
    if any(len(each) > longest for each in values):
        raise ValidationError({field: f"Each of its {field} has at most {longest:,} characters."})
    return values


def _terms(workflow: Workflow) -> dict[str, Any]:
    """Examples are only counted: they may be an end user's words, which erasure must reach."""
    return vars(Description.of(workflow)) | {"examples": len(workflow.examples)}
