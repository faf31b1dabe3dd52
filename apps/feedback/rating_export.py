from collections.abc import Callable, Iterator

from apps.core.batches import batched
from apps.core.paging import keyset_walk
from apps.core.spreadsheets import csv_chunks
from apps.feedback import answers, results
from apps.feedback.models import Rating
from apps.feedback.rating_filter import SHOWN_ALONG, RatingFilter

AT_ONCE = 1000
COLUMNS: dict[str, Callable[[Rating], object]] = {
    "id": lambda rating: rating.id,
    "submitted_at": lambda rating: rating.submitted_at,
    "reviewer": lambda rating: rating.reviewer and rating.reviewer.email,
    "queue": lambda rating: rating.queue and rating.queue.name,
    "scorecard_version": lambda rating: rating.version.number,
    "title": answers.title_of,
    "trace_id": lambda rating: rating.turn and rating.turn.trace_id.hex,
    "run_id": lambda rating: rating.attempt and rating.attempt.run_id,
    "skill_version": lambda rating: rating.skill_version,
    "answered_at": lambda rating: rating.answered_at,
    "is_random": lambda rating: rating.is_random,
    "is_revised": lambda rating: rating.is_revised,
    "score": lambda rating: rating.score,
}


def as_csv(wanted: RatingFilter, origin: str) -> Iterator[str]:
    """Every submitted rating in one workspace, newest first, with a column for each question."""
    (workspace,) = wanted.reach.workspaces
    asked = results.ever_asked(wanted.scorecard)
    headings = [
        question.text + (f" (until version {last})" if is_retired else "")
        for question, last, is_retired in asked
    ]

    def row(rating: Rating, is_counted: bool) -> list[object]:
        said = rating.words
        return [
            *(read(rating) for read in COLUMNS.values()),
            is_counted,
            origin + answers.page_of(workspace, rating),
            *(said.get(each.question.key) for each in asked),
        ]

    def rows() -> Iterator[list[object]]:
        ratings = keyset_walk(wanted.submitted().prefetch_related(*SHOWN_ALONG), order=["-id"])
        for batch in batched(ratings, AT_ONCE):
            counted = set(wanted.counted(batch).values_list("id", flat=True))
            yield from (row(each, each.id in counted) for each in batch)

    return csv_chunks([*COLUMNS, "is_counted", "link", *headings], rows())
