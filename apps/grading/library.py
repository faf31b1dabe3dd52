"""An organization's shared criteria. Datasets take copies; monitors follow each change."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from uuid import UUID, uuid5

from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import Http404

from apps.accounts import audit
from apps.accounts.actors import Actor
from apps.accounts.models import Organization
from apps.core.locks import lock_keys
from apps.grading.built_in import JUDGES
from apps.grading.definitions import AgentJudge, Definition, LlmJudge, name_key, parse_definition
from apps.grading.models import LibraryCriterion
from apps.grading.switches import check_may_save

AnyJudge = LlmJudge | AgentJudge
MOST_SHARED = 200
BUILT_IN = UUID("6f1d6c0e-5a0b-4c59-9f55-3b7c2e8a41d7")
# Later apps that follow an entry see it once it is changed, and may refuse the change.
change_checks: list[Callable[[Actor, LibraryCriterion], None]] = []


@dataclass(frozen=True)
class Entry:
    key: str
    definition: Definition
    shared: LibraryCriterion | None = None  # None if it is built in.

    @property
    def id(self) -> UUID:
        """A built-in judge has the same one in every deployment."""
        return self.shared.id if self.shared else uuid5(BUILT_IN, self.key)


def entries(organization: Organization) -> list[Entry]:
    """The organization's own, then the built-in judges."""
    own = organization.library_criteria.select_related("author").order_by("name")
    return [
        *(Entry(str(each.id), parse_definition(each.definition), each) for each in own),
        *(Entry(key, judge) for key, judge in JUDGES.items()),
    ]


def judges(organization: Organization) -> list[tuple[Entry, AnyJudge]]:
    found = entries(organization)
    return [(each, each.definition) for each in found if isinstance(each.definition, AnyJudge)]


def free_name(organization: Organization, name: str) -> str:
    """The name itself, or numbered if the library has it."""
    taken = {name_key(each.name) for each in organization.library_criteria.only("name")}
    names = (name, *(f"{name[:94]} ({number})" for number in range(2, len(taken) + 2)))
    return next(each for each in names if name_key(each) not in taken)


def copy_of(organization: Organization, key: str) -> dict[str, Any] | None:
    """An entry as a form's starting values. A blank key starts from nothing."""
    if not key:
        return None
    for entry in entries(organization):
        if entry.key == key:
            return entry.definition.as_json()
    raise Http404("The library has no such criterion.")


@transaction.atomic
def save(
    *, actor: Actor, definition: Definition, replacing: UUID | None = None
) -> LibraryCriterion:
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
                return other
            raise ValidationError({"name": f"The library has another criterion “{other.name}”."})
    if len(others) >= MOST_SHARED:
        raise ValidationError(f"The library holds at most {MOST_SHARED} criteria.")
    before = entry.definition if entry else None
    check_may_save([stored], before=[before] if before else [])

    entry = entry or LibraryCriterion(organization=organization, author=actor.user)
    entry.name, entry.definition = definition.name, stored
    entry.save()
    if before:
        for check in change_checks:
            check(actor, entry)
        # A field that the edit dropped must show as a change too.
        after = dict.fromkeys(before) | stored
        audit.record(actor, "criterion.changed", entry.name, before=before, after=after)
    else:
        audit.record(actor, "criterion.shared", entry.name, after=stored)
    return entry


@transaction.atomic
def remove(*, actor: Actor, entry: LibraryCriterion) -> None:
    lock_keys([actor.organization.id.int])
    for binding in entry.bindings.select_related("monitor__workspace")[:1]:
        user = binding.monitor.named_for(actor)
        raise ValidationError(f"{user} uses “{entry.name}”. Take it out of that monitor first.")
    audit.record(actor, "criterion.removed", entry.name, before=entry.definition)
    entry.delete()
