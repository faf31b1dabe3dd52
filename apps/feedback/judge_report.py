"""Whether a judge can be trusted: its figures, and the answers to read."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Literal, Self
from uuid import UUID

from apps.core.api import Schema
from apps.core.paging import InvalidCursorError, Page
from apps.core.templatetags.formats import percent, score
from apps.core.text import counted
from apps.feedback.answers import page_of
from apps.feedback.calibration import (
    MOST_ANSWERS,
    Rated,
    Study,
    Subject,
    about,
    confusion,
    passing_answers,
)
from apps.feedback.models import Rating
from apps.feedback.selectors import latest_by_each
from apps.grading.library import AnyJudge
from apps.grading.statistics.confusion import Confusion
from apps.grading.statistics.correction import beats_chance, shortfall
from apps.traces.conversation import exchanges

Trust = Literal["unknown", "no", "partly", "mostly", "yes"]
Shown = Literal["disagreements", "fixed", "broken"]
ANSWERS: dict[Trust, tuple[str, str]] = {
    "unknown": ("Too early to say", ""),
    "no": ("No", "bad"),
    "partly": ("Not on its own", "warn"),
    "mostly": ("Mostly", "warn"),
    "yes": ("Yes", "good"),
}
LOWEST_KAPPA: dict[Trust, float] = {"yes": 0.8, "mostly": 0.6, "partly": 0}


class Rate(Schema):
    rate: float
    interval: tuple[float, float]


class Figures(Schema):
    total: int
    both_passed: int
    wrongly_passed: int
    wrongly_failed: int
    both_failed: int
    kappa: float | None
    agreement: Rate | None
    sensitivity: Rate | None
    specificity: Rate | None


class Part(Schema):
    """The answers of one part that both the saved and the edited judge gave a verdict on."""

    saved: Figures
    edited: Figures
    fixed: int
    broken: int


class Trial(Schema):
    definition: AnyJudge
    fingerprint: str
    tuning: Part
    held_out: Part
    judge_errors: int


class Report(Schema):
    id: UUID
    workspace_id: UUID
    name: str
    definition: AnyJudge
    model: str
    fingerprint: str
    judge_id: UUID | None
    scorecard_id: UUID
    question_key: str
    question: str
    is_still_asked: bool
    pass_from: float
    passing_answers: str
    tuned_at: datetime | None
    trust: Trust
    headline: str
    figures: Figures
    rated: int
    tuned_on: int
    ties: int
    judge_errors: int
    unjudged: int
    revised: int
    not_random: int
    replay_calls: int
    draft: Trial | None

    @classmethod
    def of(cls, study: Study) -> Self:
        calibration, verdicts = study.calibration, study.verdicts(study.judge)
        table = confusion(study.untuned, verdicts)
        compared = _compared(study, study.untuned, study.judge)
        trust, why = _verdict(table)
        unjudged = len(study.unjudged(study.judge))
        return cls(
            id=calibration.id,
            workspace_id=calibration.workspace_id,
            name=study.judge.name,
            definition=study.judge,
            model=calibration.model,
            fingerprint=calibration.fingerprint,
            judge_id=calibration.library_criterion_id,
            scorecard_id=calibration.scorecard_id,
            question_key=calibration.question_key,
            question=study.question.text,
            is_still_asked=study.is_still_asked,
            pass_from=calibration.pass_from,
            passing_answers=passing_answers(study.question, calibration.pass_from),
            tuned_at=calibration.tuned_at,
            trust=trust,
            headline=f"{ANSWERS[trust][0]}: {why}",
            figures=Figures.model_validate(table),
            rated=len(study.rated),
            tuned_on=len(study.rated) - len(study.untuned),
            ties=sum(each.passed is None for each in study.rated),
            judge_errors=_errors(study, study.judge),
            unjudged=unjudged,
            revised=sum(each.is_revised for each in compared),
            not_random=sum(not each.is_random for each in compared),
            replay_calls=unjudged + (len(study.unjudged(study.draft)) if study.draft else 0),
            draft=_trial(study, study.draft) if study.draft else None,
        )

    @property
    def answer(self) -> str:
        return ANSWERS[self.trust][0]

    @property
    def tone(self) -> str:
        return ANSWERS[self.trust][1]

    @property
    def is_cut(self) -> bool:
        return self.rated == MOST_ANSWERS


def _verdict(table: Confusion) -> tuple[Trust, str]:
    if problem := shortfall(table):
        return "unknown", problem[0].lower() + problem[1:]
    assert table.agreement
    agrees = (
        f"it agrees with reviewers on {percent(table.agreement.rate)} of "
        f"{counted(table.total, 'answer')} (kappa {score(table.kappa)})"
    )
    if not beats_chance(table):
        return "no", f"{agrees}, which is not clearly better than chance."
    trust = next(name for name, lowest in LOWEST_KAPPA.items() if (table.kappa or 0) >= lowest)
    leaning = ""
    # More often than a coin would lean, by two standard deviations.
    lean = table.wrongly_passed - table.wrongly_failed
    if lean**2 * table.worth > 4 * (table.wrongly_passed + table.wrongly_failed):
        leaning = f", and is too {'lenient' if lean > 0 else 'strict'}"
    return trust, f"{agrees}{leaning}."


def _errors(study: Study, judge: AnyJudge) -> int:
    return sum(each.passed is None for each in study.verdicts(judge).values())


def _compared(study: Study, answers: Sequence[Rated], judge: AnyJudge) -> list[Rated]:
    decided = {key for key, said in study.verdicts(judge).items() if said.passed is not None}
    return [each for each in answers if each.passed is not None and each.subject in decided]


def _trial(study: Study, draft: AnyJudge) -> Trial:
    both = _compared(study, _compared(study, study.rated, study.judge), draft)

    def part(held_out: bool) -> Part:
        answers = [each for each in both if each.is_held_out == held_out]
        return Part(
            saved=Figures.model_validate(confusion(answers, study.verdicts(study.judge))),
            edited=Figures.model_validate(confusion(answers, study.verdicts(draft))),
            fixed=len(worth_reading(study, "fixed", held_out=held_out)),
            broken=len(worth_reading(study, "broken", held_out=held_out)),
        )

    return Trial(
        definition=draft,
        fingerprint=study.fingerprint(draft),
        tuning=part(False),
        held_out=part(True),
        judge_errors=_errors(study, draft),
    )


def worth_reading(study: Study, show: Shown, *, held_out: bool) -> list[Rated]:
    """While there is an edit, the disagreements are the edited judge's."""
    part = [each for each in study.rated if each.is_held_out == held_out]

    def split(judge: AnyJudge) -> tuple[set[Subject], set[Subject]]:
        verdicts, compared = study.verdicts(judge), _compared(study, part, judge)
        right = {each.subject for each in compared if verdicts[each.subject].passed == each.passed}
        return right, {each.subject for each in compared} - right

    (was_right, was_wrong), (right, wrong) = split(study.judge), split(study.draft or study.judge)
    wanted = {"disagreements": wrong, "fixed": was_wrong & right, "broken": was_right & wrong}[show]
    return [each for each in part if each.subject in wanted]


class Said(Schema):
    score: float | None
    passed: bool | None
    reason: str


class Review(Schema):
    reviewer: str | None
    answer: str
    comments: list[str]


class Reading(Schema):
    prompt: str
    answer: str
    path: str
    people_passed: bool | None
    reviews: list[Review]
    saved: Said | None
    edited: Said | None


def readings(study: Study, found: list[Rated], *, cursor: str | None, limit: int) -> Page[Reading]:
    """A page of what `worth_reading` found. The cursor names the last answer of the one before."""
    if cursor:
        places = {str(each.subject): place for place, each in enumerate(study.rated)}
        if cursor not in places:
            raise InvalidCursorError
        found = [each for each in found if places[str(each.subject)] > places[cursor]]
    shown = found[:limit]
    rows = latest_by_each(study.ratings.filter(about(each.subject for each in shown)))
    by_subject: dict[Subject, list[Rating]] = defaultdict(list)
    related = ("reviewer", "version", "turn", "attempt__revision")
    for rating in rows.select_related(*related).prefetch_related("attempt__run"):
        by_subject[Subject(**rating.subject)].append(rating)
    turns = [each[0].turn for each in by_subject.values() if each[0].turn]
    texts = {Subject(e.turn.id, None): (e.question, e.answer) for e in exchanges(turns)}
    items = []
    for each in shown:
        if ratings := by_subject[each.subject]:
            attempt = ratings[0].attempt
            text = (
                (attempt.revision.prompt, attempt.answer or "") if attempt else texts[each.subject]
            )
            items.append(
                Reading(
                    prompt=text[0],
                    answer=text[1],
                    path=page_of(study.calibration.workspace, ratings[0]),
                    people_passed=each.passed,
                    reviews=[_review(study, rating) for rating in ratings],
                    saved=_said(study, study.judge, each),
                    edited=_said(study, study.draft, each),
                )
            )
    return Page(items, str(shown[-1].subject) if len(found) > limit else None)


def _said(study: Study, judge: AnyJudge | None, answer: Rated) -> Said | None:
    verdict = study.verdicts(judge).get(answer.subject) if judge else None
    return Said.model_validate(verdict) if verdict else None


def _review(study: Study, rating: Rating) -> Review:
    texts = (rating.answers.get(e.key) for e in rating.version.questions if e.kind == "text")
    return Review(
        reviewer=rating.reviewer.email if rating.reviewer else None,
        answer=study.question.in_words(rating.answers[study.question.key]),
        comments=[each for each in texts if each],
    )
