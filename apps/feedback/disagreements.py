"""The answers whose reviewers differ on a question."""

from itertools import islice

from django.db.models.fields.json import KeyTextTransform

from apps.core.paging import InvalidCursorError, Page
from apps.core.subqueries import select_from
from apps.feedback.answer_ids import AnswerId
from apps.feedback.models import Rating
from apps.feedback.rating_filter import SHOWN_ALONG, RatingFilter
from apps.feedback.selectors import latest_by_each

PAGE_SIZE = 20
# Each answer's place: when it was last rated, and its turn's id or minus its attempt's.
DIFFERING = """
    SELECT (extract(epoch FROM max(submitted_at)) * 1e6)::bigint, coalesce(turn_id, -attempt_id)
    FROM result GROUP BY turn_id, attempt_id HAVING min(said) <> max(said)
    ORDER BY 1 DESC, 2 DESC"""


def disagreement_page(wanted: RatingFilter, key: str, cursor: str | None) -> Page[list[Rating]]:
    """The ratings of each answer whose reviewers differ on a question, the last rated first."""
    said = latest_by_each(wanted.submitted()).values(
        "turn_id", "attempt_id", "submitted_at", said=KeyTextTransform(key, "answers")
    )
    places = wanted.kept(("disagreements", key), lambda: select_from(said, DIFFERING))
    try:
        after = tuple(map(int, cursor.split("_"))) if cursor else None
    except ValueError:
        raise InvalidCursorError from None
    rest = (place for place in places if after is None or place < after)
    shown = list(islice(rest, PAGE_SIZE))
    by_answer: dict[AnswerId, list[Rating]] = {
        AnswerId(id, None) if id > 0 else AnswerId(None, -id): [] for _, id in shown
    }
    ratings = wanted.counted(by_answer).filter(answers__has_key=key).order_by("submitted_at")
    for rating in ratings.prefetch_related(*SHOWN_ALONG):
        by_answer[AnswerId(**rating.subject)].append(rating)
    next_cursor = "_".join(map(str, shown[-1])) if next(rest, None) else None
    return Page(list(filter(None, by_answer.values())), next_cursor)
