"""One condition on sessions or turns, such as `agent=support` or `cost>=0.5`."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Self
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db.models import Exists, OuterRef, Q, QuerySet

from apps.accounts.actors import Actor
from apps.accounts.models import Feature
from apps.core.errors import ApiError
from apps.traces.models import UNCLASSIFIED, Label
from apps.traces.summaries import FACET_KEYS

FACETS = {
    "agent": "Agent",
    "model": "Model",
    "user": "User",
    "skill": "Skill",
    "skill_version": "Skill version",
    "environment": "Environment",
    "release": "Release",
    "tag": "Tag",
    "tool": "Tool",
}
# A turn's figures count under one value of each of these: that of its outermost span.
TURN_COLUMNS = {key: column for column, key in FACET_KEYS.items()}
LABELS = dict(Label.Kind.choices)
WORKFLOW = Label.Kind.WORKFLOW.value
NO_WORKFLOW = "Unclassified"
# The column, and how many of its units make one of the user's.
NUMBERS = {
    "cost": ("cost", 1),
    "seconds": ("busy_ms", 1000),
    "errors": ("errors", 1),
    "model_calls": ("model_calls", 1),
    "unpriced_calls": ("unpriced_calls", 1),
    "input_tokens": ("input_tokens", 1),
    "output_tokens": ("output_tokens", 1),
}
OPERATORS = {"eq": "=", "ne": "!=", "gte": ">=", "lte": "<=", "gt": ">", "lt": "<"}
WORDS = {"eq": "is", "ne": "is not", "gte": "≥", "lte": "≤", "gt": ">", "lt": "<"}
WRITTEN = re.compile(r"\s*([^=!<>]+?)\s*(!=|>=|<=|=|>|<)(.*)", re.DOTALL)
METADATA = "metadata."
MOST_CONDITIONS = 20


def field_name(field: str) -> str:
    if field in NUMBERS:
        return field.replace("_", " ").capitalize()
    return str(FACETS.get(field) or LABELS.get(field) or field.removeprefix(METADATA))


def is_on(actor: Actor, field: str) -> bool:
    """Of a filter, a split or a kind of label."""
    return field != WORKFLOW or actor.has(Feature.WORKFLOWS)


def check_on(actor: Actor, *fields: str) -> None:
    if not all(is_on(actor, field) for field in fields):
        raise ApiError(403, "Workflows is turned off for this organization.", "WORKFLOWS_DISABLED")


@dataclass(frozen=True)
class Condition:
    field: str
    operator: str
    value: str

    def __post_init__(self) -> None:
        if self.field in NUMBERS:
            self.number()
        elif not (self.is_facet or self.field in LABELS):
            known = ", ".join([*FACETS, *LABELS, *NUMBERS, f"{METADATA}KEY"])
            raise ValidationError(f"There is no filter “{self.field[:60]}”. There are: {known}.")
        elif self.operator not in ("eq", "ne"):
            raise ValidationError(f"{self.field} can only be compared with = or !=.")

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := WRITTEN.fullmatch(text)):
            raise ValidationError(
                f"Write the filter “{text[:60]}” like agent=support or cost>=0.5."
            )
        operator = next(name for name, sign in OPERATORS.items() if sign == match[2])
        return cls(match[1], operator, match[3])

    def __str__(self) -> str:
        return f"{self.field}{OPERATORS[self.operator]}{self.value}"

    @property
    def is_facet(self) -> bool:
        return self.field in FACETS or self.field.startswith(METADATA)

    @property
    def is_unclassified(self) -> bool:
        names = (NO_WORKFLOW.lower(), str(UNCLASSIFIED))
        return self.field == WORKFLOW and self.value.lower() in names

    def in_words(self, workspace_id: UUID) -> str:
        value = self.value
        if self.is_unclassified:
            value = NO_WORKFLOW
        elif self.field in LABELS and (ref := _as_id(value.partition(":")[0])):
            label = Label.objects.filter(
                workspace_id=workspace_id, kind=self.field, ref=ref
            ).first()
            value = " ".join([label.name if label else "unused", *value.split(":")[1:]])
        return f"{field_name(self.field)} {WORDS[self.operator]} {value}"

    def number(self) -> Decimal:
        with suppress(InvalidOperation):
            if 0 <= (number := Decimal(self.value.strip().lstrip("$"))) < 10**12:
                return round(number, 12) * NUMBERS[self.field][1]
        raise ValidationError(f"{self.field} needs a number, not “{self.value[:40]}”.")

    def holds(self, session: str) -> Q:
        """For `ne` it gives the condition that must not hold. `session` names the session's id."""
        if session != "id" and self.field in TURN_COLUMNS:
            return Q((TURN_COLUMNS[self.field], self.value))
        if self.is_facet:
            return Q(facets__contains=[f"{self.field}={self.value}"])
        if self.is_unclassified:  # Also a chat that was never filed, and has no label to say so.
            return ~Condition(WORKFLOW, "eq", "any").holds(session)
        if self.field in LABELS:
            on_it = Q() if session == "id" else Q(turn=None) | Q(turn=OuterRef("id"))
            return Q(Exists(self._labels().filter(on_it, session_id=OuterRef(session))))
        lookup = "exact" if self.operator in ("eq", "ne") else self.operator
        column = NUMBERS[self.field][0]
        return Q(
            (f"{column}__{lookup}", self.number() if column == "cost" else float(self.number()))
        )

    def _labels(self) -> QuerySet[Label]:
        """By id, name or value, or by `id:value`. `any` takes every label of the kind."""
        labels = Label.objects.filter(kind=self.field)
        first, _, value = self.value.partition(":")
        if ref := _as_id(first):
            return labels.filter(ref=ref, value=value) if value else labels.filter(ref=ref)
        named = Q(name__iexact=self.value)
        if self.field == WORKFLOW:
            labels = labels.exclude(ref=UNCLASSIFIED)
        else:
            named |= Q(value=self.value)
        return labels if self.value == "any" else labels.filter(named)


def _as_id(text: str) -> UUID | None:
    with suppress(ValueError):
        return UUID(text)
    return None


def all_of(conditions: Iterable[Condition], session: str) -> Q:
    """Every condition holds, except that several values of one field are alternatives."""
    combined = Q()
    alternatives: dict[str, Q] = defaultdict(Q)
    for condition in conditions:
        holds = condition.holds(session)
        if condition.operator == "eq":
            alternatives[condition.field] |= holds
        else:
            combined &= ~holds if condition.operator == "ne" else holds
    return combined & Q(*alternatives.values())
