"""What was said of the things on a trace's or a task's page, with the reader's own form."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from django import forms
from django.db.models import F, Q, Window
from django.db.models.functions import RowNumber

from apps.accounts.actors import Actor
from apps.accounts.models import Capability, Workspace
from apps.core.forms import TextAsTyped
from apps.feedback import selectors
from apps.feedback.giving import LONGEST_COMMENT, About, Subject
from apps.feedback.models import Feedback, Rating, Scorecard
from apps.runs.models import Attempt
from apps.runs.selectors import answered_by
from apps.traces.models import Turn
from apps.traces.reach import Reach
from apps.traces.spans import hex_id

MOST_SHOWN = 30  # For one answer.


class FeedbackForm(forms.Form):
    positive = forms.NullBooleanField()
    score = forms.FloatField(
        required=False,
        min_value=0,
        max_value=1,
        error_messages=dict.fromkeys(
            ("invalid", "min_value", "max_value"), "A score is a number from 0 to 1."
        ),
    )
    comment = TextAsTyped(required=False, max_length=LONGEST_COMMENT)

    def said(self) -> dict[str, Any]:
        return {name: value for name, value in self.cleaned_data.items() if name in self.data}


@dataclass
class Panel:
    key: str  # Names it on the page and in requests.
    subject: Subject
    answer: Turn | Attempt
    own: Feedback | None = None
    said: list[Feedback] = field(default_factory=list)
    has_more: bool = False
    ratings: list[Rating] = field(default_factory=list)
    scorecards: Sequence[Scorecard] = ()
    refused: FeedbackForm | None = None

    @property
    def noun(self) -> str:
        return "answer" if self.is_rated else self.subject.about

    @property
    def is_rated(self) -> bool:
        return self.subject.about in (About.TURN, About.ATTEMPT)

    @property
    def typed(self) -> object:
        return self.refused.data if self.refused else self.own

    def is_about(self, row: Feedback) -> bool:
        if About.SESSION in (row.about, self.subject.about):
            return row.about == self.subject.about
        return self.has_answer_of(row) and row.span_id == self.subject.span_id

    def has_answer_of(self, row: Feedback | Rating) -> bool:
        return self.answer.id == (row.attempt_id or row.turn_id)

    def shows(self, row: Feedback) -> bool:
        """A turn also shows what was said of its calls, which nobody would open one by one."""
        is_inside = (self.subject.about, row.about) == (About.TURN, About.CALL)
        return self.is_about(row) or (is_inside and self.has_answer_of(row))

    @property
    def lines(self) -> list[tuple[Feedback, str]]:
        """Each entry, with the key of its call if that is not what this panel is about."""
        return [
            (row, "" if self.is_about(row) else f"{self.key}-{hex_id(row.span_id or 0)}")
            for row in self.said
        ]


def fill(panels: Sequence[Panel], actor: Actor, workspace: Workspace) -> None:
    """The panels are all of one session, or of attempts."""
    ids = [panel.answer.id for panel in panels]
    first = panels[0].answer
    about = Q(turn_id__any=ids) if isinstance(first, Turn) else Q(attempt_id__any=ids)
    found = _said(workspace, actor, about & ~Q(about=About.SESSION))
    if isinstance(first, Turn) and any(each.subject.about == About.SESSION for each in panels):
        found += _said(workspace, actor, Q(about=About.SESSION, turn__session=first.session_id))
    ratings = selectors.ratings(Reach.of(actor, workspace)).filter(about).order_by("submitted_at")
    rated = list(ratings.select_related("reviewer", "scorecard", "version"))

    @cache
    def offered(skills: frozenset[str]) -> list[Scorecard]:
        return list(selectors.offered(workspace, skills)) if actor.can(Capability.REVIEW) else []

    for panel in panels:
        shown = [row for row in found if panel.shows(row)]
        own = (row for row in shown if row.author_id == actor.user.id and panel.is_about(row))
        panel.own, panel.said = next(own, None), shown[:MOST_SHOWN]
        panel.has_more = len(shown) > MOST_SHOWN
        if panel.is_rated:
            panel.ratings = [each for each in rated if panel.has_answer_of(each)]
            panel.scorecards = offered(_skills_of(panel.answer))


def _said(workspace: Workspace, actor: Actor, about: Q) -> list[Feedback]:
    """The reader's own, then the newest: for each thing, one more than is shown."""
    order = (F("is_own").desc(nulls_last=True), F("created_at").desc())
    found = Feedback.objects.within(workspace).filter(about).annotate(is_own=Q(author=actor.user))
    place = Window(RowNumber(), partition_by=("turn", "attempt", "span_id"), order_by=order)
    return list(found.annotate(place=place).filter(place__lte=MOST_SHOWN + 1).order_by(*order))


def _skills_of(answer: Turn | Attempt) -> frozenset[str]:
    if isinstance(answer, Turn):
        return frozenset(answer.facet("skill"))
    return frozenset(skill.name for skill in answered_by(answer).skills)
