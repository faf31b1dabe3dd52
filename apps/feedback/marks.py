"""The label that says how a turn stands with a scorecard. It also spares it from retention."""

from collections.abc import Sequence

from django.db.models import Avg

from apps.feedback.models import Item, Rating, Scorecard
from apps.traces.labels import relabel
from apps.traces.models import Label, Turn


def mark_turns(turns: Sequence[Turn], scorecard: Scorecard) -> None:
    """The turns must be locked."""
    if not turns:
        return
    ids = [turn.id for turn in turns]
    queued = Item.objects.filter(turn_id__any=ids, queue__scorecard=scorecard)
    values = dict.fromkeys(queued.values_list("turn_id", flat=True), "waiting")
    rated = scorecard.ratings.filter(turn_id__any=ids, state=Rating.State.SUBMITTED)
    for turn_id, score in rated.values_list("turn_id").annotate(mean=Avg("score")):
        values[turn_id] = "rated" if score is None else "high" if score >= 0.5 else "low"
    marked = [(turn, values[turn.id]) for turn in turns if turn.id in values]
    relabel(turns, Label.Kind.REVIEW, scorecard.id, scorecard.name, marked)
