from datetime import datetime
from typing import Self
from uuid import UUID

from django.db import transaction
from django.shortcuts import get_object_or_404
from pydantic import Field

from apps.accounts.api_access import ApiRequest, KeyAuth, idempotent
from apps.accounts.models import Capability, Feature
from apps.core.api import Archived, Input, Schema, router
from apps.grading import library
from apps.grading.definitions import MOST_CRITERIA, Definition

reads, writes = router("Criteria library"), router("Criteria library")
READ, WRITE = (KeyAuth(each, Feature.MONITORING) for each in (Capability.READ, Capability.WRITE))


class LibraryCriterionOut(Schema):
    id: UUID
    org_id: UUID | None = Field(description="Null for a built-in judge")
    name: str
    definition: Definition
    created_at: datetime | None

    @classmethod
    def of(cls, entry: library.Entry) -> Self:
        shared = entry.shared
        return cls(
            id=entry.id,
            org_id=shared.organization_id if shared else None,
            name=entry.definition.name,
            definition=entry.definition,
            created_at=shared.created_at if shared else None,
        )


class SharedCriteriaOut(Schema):
    id: UUID = Field(description="Of the first")
    criteria: list[LibraryCriterionOut]


class SharedCriteriaIn(Input):
    definitions: list[Definition] = Field(min_length=1, max_length=MOST_CRITERIA)


class LibraryCriterionIn(Input):
    definition: Definition


def _save(request: ApiRequest, given: Definition, replacing: UUID | None) -> LibraryCriterionOut:
    saved = library.save(actor=request.auth, definition=given, replacing=replacing)
    return LibraryCriterionOut.of(library.Entry(str(saved.id), given, saved))


@reads.get("/criteria", response=list[LibraryCriterionOut], auth=READ)
def list_library(request: ApiRequest) -> list[LibraryCriterionOut]:
    """The organization's shared criteria, then the built-in judges."""
    return [LibraryCriterionOut.of(each) for each in library.entries(request.auth.organization)]


@writes.post("/criteria", response={201: SharedCriteriaOut}, auth=WRITE)
@idempotent
@transaction.atomic
def share_criteria(request: ApiRequest, body: SharedCriteriaIn) -> SharedCriteriaOut:
    """Adds criteria to the library: all of them, or none."""
    shared = [_save(request, each, None) for each in body.definitions]
    return SharedCriteriaOut(id=shared[0].id, criteria=shared)


@writes.put("/criteria/{criterion_id}", response=LibraryCriterionOut, auth=WRITE)
def update_criterion(
    request: ApiRequest, criterion_id: UUID, body: LibraryCriterionIn
) -> LibraryCriterionOut:
    """Monitors follow the change. Datasets keep their copies."""
    entry = get_object_or_404(request.auth.organization.library_criteria, id=criterion_id)
    return _save(request, body.definition, entry.id)


@writes.delete("/criteria/{criterion_id}", response=Archived, auth=WRITE)
def remove_criterion(request: ApiRequest, criterion_id: UUID) -> Archived:
    """Takes a criterion out of the library. Datasets keep their copies."""
    entry = get_object_or_404(request.auth.organization.library_criteria, id=criterion_id)
    library.remove(actor=request.auth, entry=entry)
    return Archived(id=criterion_id, archived=True)
