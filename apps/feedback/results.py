"""A scorecard's results, for its page and the API."""

import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from django.contrib.postgres.aggregates import BoolOr, StringAgg
from django.db.models import Aggregate, Avg, Count, DateField, Max, Min, Q, TextField
from django.db.models.fields.json import KeyTextTransform
from django.db.models.functions import Cast, Coalesce, TruncWeek

from apps.core.paging import Page, keyset_page
from apps.feedback.distributions import Counts, Distribution, Estimate, estimate
from apps.feedback.models import Rating, Scorecard
from apps.feedback.questions import Question
from apps.feedback.rating_filter import SHOWN_ALONG, RatingFilter

LATEST_TEXTS = 5
DISAGREEMENTS_A_PAGE = 20


class Asked(NamedTuple):
    question: Question  # As it was last worded.
    last_version: int
    is_retired: bool


def ever_asked(scorecard: Scorecard) -> list[Asked]:
    """The present questions in their order, then the retired ones."""
    found: dict[str, Asked] = {}
    for version in scorecard.versions.filter(number__lte=scorecard.latest_version).order_by(
        "-number"
    ):
        is_retired = version.number < scorecard.latest_version
        for question in version.questions:
            found.setdefault(question.key, Asked(question, version.number, is_retired))
    return list(found.values())


def _grouped(groups: Sequence[Any], values: Sequence[Any]) -> list[tuple[Any, dict[Any, int]]]:
    """A histogram for each group, in order: `refunds 9` comes before `refunds 10`."""
    found: dict[Any, dict[Any, int]] = defaultdict(dict)
    for (group, value), count in Counter(zip(groups, values, strict=True)).items():
        if value is not None:
            found[group][value] = count
    return sorted(found.items(), key=lambda each: _naturally(str(each[0])))


def _naturally(text: str) -> str:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), text)


def _histogram(values: Sequence[Any]) -> dict[Any, int]:
    return {value: count for value, count in Counter(values).items() if value is not None}


def _all_said(question: Question) -> Aggregate:
    if question.kind == "text":  # Only the ratings' ids, since few texts are shown.
        return StringAgg(Cast("id", TextField()), ",", filter=Q(answers__has_key=question.key))
    return StringAgg(KeyTextTransform(question.key, "answers"), ",")


class Results:
    """One query gives a short row for each answer, and every figure is counted from its columns."""

    def __init__(self, wanted: RatingFilter) -> None:
        self.asked = ever_asked(wanted.scorecard)
        columns: dict[str, Any] = {
            "ratings": Count("*"),
            "mean_score": Avg("score"),
            "drawn": BoolOr("is_random"),
            "skill": Max("skill_version"),
            "week": Cast(TruncWeek(Min("answered_at")), DateField()),
            **{f"said_{index}": _all_said(each.question) for index, each in enumerate(self.asked)},
        }
        answers = wanted.counted().values("turn_id", "attempt_id").annotate(**columns)
        rows = list(answers.values_list(*columns))
        by_column = zip(*rows, strict=True) if rows else [()] * len(columns)
        counts, self._scores, drawn, self.skill_versions, self.weeks, *self._said = by_column
        self.answers, self.ratings, self.random_answers = len(rows), sum(counts), sum(drawn)
        self.rated_twice = self.answers - counts.count(1)

    @cached_property
    def score(self) -> Estimate | None:
        return estimate(_histogram(self._scores))

    @cached_property
    def by_skill_version(self) -> list[tuple[Any, Estimate | None]]:
        return self._scores_by(self.skill_versions)

    @cached_property
    def by_week(self) -> list[tuple[Any, Estimate | None]]:
        return self._scores_by(self.weeks)

    def _scores_by(self, groups: Sequence[Any]) -> list[tuple[Any, Estimate | None]]:
        return [(group, estimate(sample)) for group, sample in _grouped(groups, self._scores)]

    @cached_property
    def questions(self) -> list["QuestionResult"]:
        """Without the retired ones that nobody answered."""
        pairs = zip(self.asked, self._said, strict=True)
        return [QuestionResult(self, a, said) for a, said in pairs if any(said) or not a.is_retired]

    @cached_property
    def text_ratings(self) -> dict[str, Rating]:
        ids = [id for each in self.questions for id in each.latest_text_ids]
        found = Rating.objects.filter(id__in=ids).prefetch_related(*SHOWN_ALONG)
        return {str(each.id): each for each in found}


class QuestionResult:
    def __init__(self, results: Results, asked: Asked, said: Sequence[str | None]) -> None:
        self._results, self._said = results, said
        self.question, self.last_version, self.is_retired = asked
        self.answers = len(said) - said.count(None)
        is_text = self.question.kind == "text"
        self._counts = Counts(self.question, {} if is_text else _histogram(said))
        self.overall = self._counts.distribution(self._counts.patterns)
        self.agreement = [] if is_text else self._counts.agreement()
        self.disagreements = self._counts.disagreements()
        ids = ",".join(filter(None, said)).split(",") if is_text and self.answers else []
        self.latest_text_ids = heapq.nlargest(LATEST_TEXTS, ids)  # Ids grow with time.

    @property
    def by_skill_version(self) -> list[tuple[Any, Distribution]]:
        return self._by(self._results.skill_versions)

    @property
    def by_week(self) -> list[tuple[Any, Distribution]]:
        return self._by(self._results.weeks)

    def _by(self, groups: Sequence[Any]) -> list[tuple[Any, Distribution]]:
        found = _grouped(groups, self._said) if self._counts.patterns else []
        return [(group, self._counts.distribution(patterns)) for group, patterns in found]

    @property
    def texts(self) -> list[tuple[Rating, str]]:
        ratings = filter(None, map(self._results.text_ratings.get, self.latest_text_ids))
        return [(each, each.answers.get(self.question.key, "")) for each in ratings]


def disagreements(wanted: RatingFilter, key: str, cursor: str | None) -> Page[list[Rating]]:
    """The ratings of each answer whose reviewers differ on a question, the last rated first."""
    rated = wanted.counted().filter(answers__has_key=key).values("turn_id", "attempt_id")
    differing: Any = rated.annotate(
        opinions=Count(KeyTextTransform(key, "answers"), distinct=True),
        last=Max("submitted_at"),
        answer=Coalesce(Max("turn_id"), -Max("attempt_id")),
    ).filter(opinions__gt=1)
    page: Page[Any] = keyset_page(
        differing.values_list("turn_id", "attempt_id", "last", "answer", named=True),
        order=("-last", "-answer"),
        cursor=cursor,
        limit=DISAGREEMENTS_A_PAGE,
        scope=key,
    )
    by_answer: dict[Any, list[Rating]] = {(each.turn_id, each.attempt_id): [] for each in page}
    ratings = wanted.counted(page.items).filter(answers__has_key=key).order_by("submitted_at")
    for rating in ratings.prefetch_related(*SHOWN_ALONG):
        by_answer[rating.turn_id, rating.attempt_id].append(rating)
    return Page(list(filter(None, by_answer.values())), page.next_cursor)
