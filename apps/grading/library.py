"""An organization's shared criteria. Datasets take copies, so a change here regrades nothing."""

from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import Http404

from apps.accounts import audit
from apps.accounts.actors import Actor
from apps.accounts.models import Organization
from apps.core.locks import lock_keys
from apps.grading.built_in import JUDGES
from apps.grading.definitions import Definition, name_key, parse_definition
from apps.grading.models import LibraryCriterion
from apps.grading.switches import check_may_save

MOST_SHARED = 200


@dataclass(frozen=True)
class Entry:
    key: str
    definition: Definition
    shared: LibraryCriterion | None = None  # None if it is built in.


def entries(organization: Organization) -> list[Entry]:
    """The organization's own, then the built-in judges."""
    own = organization.library_criteria.select_related("author").order_by("name")
    return [
        *(Entry(str(each.id), parse_definition(each.definition), each) for each in own),
        *(Entry(key, judge) for key, judge in JUDGES.items()),
    ]


def copy_of(organization: Organization, key: str) -> dict[str, Any] | None:
    """An entry as a form's starting values. A blank key starts from nothing."""
    if not key:
        return None
    for entry in entries(organization):
        if entry.key == key:
            return entry.definition.as_json()
    raise Http404("The library has no such criterion.")


@transaction.atomic
def save(*, actor: Actor, definition: Definition, replacing: UUID | None = None) -> None:
    """Sharing again what is already there changes nothing."""
    organization, stored = actor.organization, definition.as_json()
    lock_keys([organization.id.int])
    others = {each.id: each for each in organization.library_criteria.all()}
    entry = others.pop(replacing, None) if replacing else None
    if replacing and entry is None:
        raise ValidationError("Someone has removed this criterion from the library.")
    for other in others.values():
        if name_key(other.name) == name_key(definition.name):
            if entry is None and other.definition == stored:
                return
            raise ValidationError({"name": f"The library has another criterion “{other.name}”."})
    if len(others) >= MOST_SHARED:
        raise ValidationError(f"The library holds at most {MOST_SHARED} criteria.")
    before = entry.definition if entry else None
    check_may_save([stored], before=[before] if before else [])

    entry = entry or LibraryCriterion(organization=organization, author=actor.user)
    entry.name, entry.definition = definition.name, stored
    entry.save()
    if before:
        # A field that the edit dropped must show as a change too.
        after = dict.fromkeys(before) | stored
        audit.record(actor, "criterion.changed", entry.name, before=before, after=after)
    else:
        audit.record(actor, "criterion.shared", entry.name, after=stored)


@transaction.atomic
def remove(*, actor: Actor, entry: LibraryCriterion) -> None:
    lock_keys([actor.organization.id.int])
    audit.record(actor, "criterion.removed", entry.name, before=entry.definition)
    entry.delete()
