"""Whether a judge can be trusted: its figures, and which answers are worth reading."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal, Self
from uuid import UUID

from apps.core.api import Schema
from apps.core.templatetags.formats import percent, score
from apps.core.text import counted
from apps.feedback.answer_ids import AnswerId
from apps.feedback.calibration import MOST_ANSWERS, Rated, Study, confusion, passing_answers
from apps.grading.library import AnyJudge
from apps.grading.statistics.confusion import Confusion
from apps.grading.statistics.correction import beats_chance, shortfall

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

    def split(judge: AnyJudge) -> tuple[set[AnswerId], set[AnswerId]]:
        verdicts, compared = study.verdicts(judge), _compared(study, part, judge)
        right = {each.subject for each in compared if verdicts[each.subject].passed == each.passed}
        return right, {each.subject for each in compared} - right

    (was_right, was_wrong), (right, wrong) = split(study.judge), split(study.draft or study.judge)
    wanted = {"disagreements": wrong, "fixed": was_wrong & right, "broken": was_right & wrong}[show]
    return [each for each in part if each.subject in wanted]
