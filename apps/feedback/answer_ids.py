"""Naming an answer, whether a traced turn's or a run's attempt's."""

from collections.abc import Iterable
from typing import NamedTuple

from django.db.models import Q

from apps.feedback.models import AboutAnswer


class AnswerId(NamedTuple):
    turn_id: int | None
    attempt_id: int | None

    def __str__(self) -> str:
        return f"turn-{self.turn_id}" if self.turn_id else f"attempt-{self.attempt_id}"


def about(answers: Iterable[AnswerId | AboutAnswer]) -> Q:
    """For the rows that are about any of these answers."""
    found = list(answers)
    turns = [each.turn_id for each in found if each.turn_id]
    attempts = [each.attempt_id for each in found if each.attempt_id]
    return Q(turn_id__any=turns) | Q(attempt_id__any=attempts)
