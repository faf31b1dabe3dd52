"""A scorecard's results, for its page and the API."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import date
from functools import cached_property
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import DateField, Q
from django.db.models.fields.json import KeyTextTransform
from django.db.models.functions import Cast, TruncWeek
from django.utils.timezone import get_current_timezone_name

from apps.core.subqueries import select_from
from apps.feedback.distributions import Counts, Distribution, Estimate, estimate
from apps.feedback.models import Rating, Scorecard
from apps.feedback.questions import Question
from apps.feedback.rating_filter import SHOWN_ALONG, RatingFilter
from apps.feedback.selectors import latest_by_each

LATEST_TEXTS = 5
# More are read, since their reviewers may have rated the same answers again.
TEXTS_READ = 100
# Each row counts one of the columns, and has nulls for the others.
TALLIES = """
    SELECT count(*), skill, week, {names} FROM (
        SELECT max(skill_version) AS skill, min(week) AS week, {columns}
        FROM result GROUP BY turn_id, attempt_id
    ) answer GROUP BY skill, week, GROUPING SETS ({names})"""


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


class Tally(NamedTuple):
    """How many answers of a skill version and a week have a value."""

    skill_version: str
    week: date
    value: Any
    answers: int


def _histogram(tallies: Sequence[Tally]) -> Counter[Any]:
    found: Counter[Any] = Counter()
    for each in tallies:
        found[each.value] += each.answers
    return found


def _grouped(tallies: Sequence[Tally], by: str) -> list[tuple[Any, Counter[Any]]]:
    """A histogram for each group, in order: `refunds 9` comes before `refunds 10`."""
    found = defaultdict(list)
    for each in tallies:
        found[getattr(each, by)].append(each)
    in_order = sorted(found, key=lambda group: _naturally(str(group)))
    return [(group, _histogram(found[group])) for group in in_order]


def _naturally(text: str) -> str:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), text)


class Tallies(NamedTuple):
    """Each list counts the answers by one thing."""

    ratings: list[Tally]
    is_random: list[Tally]
    scores: list[Tally]
    said: list[list[Tally]]  # One for each question.


def _tally(wanted: RatingFilter, questions: Sequence[Question]) -> Tallies:
    said: dict[str, Any] = {}
    columns = ["count(*)", "bool_or(is_random)", "avg(score)"]
    for index, question in enumerate(questions):
        name = f"said_{index}"
        if question.kind == "text":
            said[name] = Q(answers__has_key=question.key)
            columns.append(f"nullif(bool_or({name}), false)")
        else:
            said[name] = KeyTextTransform(question.key, "answers")
            columns.append(f"string_agg({name}, ',')")
    ratings = latest_by_each(wanted.submitted()).values(
        *("turn_id", "attempt_id", "skill_version", "is_random", "score"),
        week=Cast(TruncWeek("answered_at"), DateField()),
        **said,
    )
    names = [f"column_{index}" for index in range(len(columns))]
    named = (f"{column} AS {name}" for column, name in zip(columns, names, strict=True))
    query = TALLIES.format(names=", ".join(names), columns=", ".join(named))
    found: list[list[Tally]] = [[] for _ in columns]
    for answers, skill, week, *values in select_from(ratings, query):
        for tallies, value in zip(found, values, strict=True):
            if value is not None:
                tallies.append(Tally(skill, week, value, answers))
    counts, is_random, scores, *by_question = found
    return Tallies(counts, is_random, scores, by_question)


def _latest_text_ids(wanted: RatingFilter, key: str) -> list[UUID]:
    written = wanted.submitted().filter(answers__has_key=key).order_by("-submitted_at")
    counted = wanted.counted(written.only("turn_id", "attempt_id")[:TEXTS_READ])
    latest = counted.filter(answers__has_key=key).order_by("-submitted_at")
    return list(latest.values_list("id", flat=True)[:LATEST_TEXTS])


class Results:
    """The database counts the answers that are alike, and every figure comes from those counts."""

    def __init__(self, wanted: RatingFilter) -> None:
        self.asked = ever_asked(wanted.scorecard)
        questions = [each.question for each in self.asked]

        def work_out() -> tuple[Tallies, dict[str, list[UUID]]]:
            tallies = _tally(wanted, questions)
            return tallies, {
                question.key: _latest_text_ids(wanted, question.key)
                for question, said in zip(questions, tallies.said, strict=True)
                if said and question.kind == "text"
            }

        name = ("tallies", [each.key for each in questions], get_current_timezone_name())
        self._tallies, self.text_ids = wanted.kept(name, work_out)
        by_count = _histogram(self._tallies.ratings)
        self.answers = by_count.total()
        self.random_answers = _histogram(self._tallies.is_random)[True]
        self.ratings = sum(count * answers for count, answers in by_count.items())
        self.rated_twice = self.answers - by_count[1]

    @cached_property
    def score(self) -> Estimate | None:
        return estimate(_histogram(self._tallies.scores))

    @cached_property
    def by_skill_version(self) -> list[tuple[Any, Estimate | None]]:
        return self._scores_by("skill_version")

    @cached_property
    def by_week(self) -> list[tuple[Any, Estimate | None]]:
        return self._scores_by("week")

    def _scores_by(self, by: str) -> list[tuple[Any, Estimate | None]]:
        return [(group, estimate(sample)) for group, sample in _grouped(self._tallies.scores, by)]

    @cached_property
    def questions(self) -> list["QuestionResult"]:
        """Without the retired ones that nobody answered."""
        pairs = zip(self.asked, self._tallies.said, strict=True)
        return [QuestionResult(self, a, said) for a, said in pairs if said or not a.is_retired]

    @cached_property
    def text_ratings(self) -> dict[UUID, Rating]:
        ids = [id for each in self.text_ids.values() for id in each]
        return Rating.objects.prefetch_related(*SHOWN_ALONG).in_bulk(ids)


class QuestionResult:
    def __init__(self, results: Results, asked: Asked, said: Sequence[Tally]) -> None:
        self.question, self.last_version, self.is_retired = asked
        self.answers = sum(each.answers for each in said)
        is_text = self.question.kind == "text"
        self._results, self._said = results, [] if is_text else said
        self._counts = Counts(self.question, _histogram(self._said))
        self.overall = self._counts.distribution(self._counts.patterns)
        self.agreement = [] if is_text else self._counts.agreement()
        self.disagreements = self._counts.disagreements()

    @property
    def by_skill_version(self) -> list[tuple[Any, Distribution]]:
        return self._by("skill_version")

    @property
    def by_week(self) -> list[tuple[Any, Distribution]]:
        return self._by("week")

    def _by(self, by: str) -> list[tuple[Any, Distribution]]:
        found = _grouped(self._said, by)
        return [(group, self._counts.distribution(patterns)) for group, patterns in found]

    @property
    def texts(self) -> list[tuple[Rating, str]]:
        key, results = self.question.key, self._results
        ratings = filter(None, map(results.text_ratings.get, results.text_ids.get(key, ())))
        return [(each, each.answers.get(key, "")) for each in ratings]
