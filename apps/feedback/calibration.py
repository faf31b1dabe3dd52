"""What people and a judge said of the same answers."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any
from uuid import UUID

from django.db.models import F, Q
from django.db.models.functions import Coalesce

from apps.accounts.models import Workspace, WorkspaceQuerySet
from apps.core.paging import keyset_walk
from apps.feedback import selectors
from apps.feedback.answer_ids import AnswerId, about
from apps.feedback.models import Calibration, Judgement, Scorecard
from apps.feedback.questions import Question
from apps.grading.definitions import parse_definition
from apps.grading.library import AnyJudge
from apps.grading.models import CriterionRevision
from apps.grading.statistics.confusion import Confusion
from apps.grading.verdicts import Verdict
from apps.runs.models import Grade
from apps.traces.reach import Reach

MOST_ANSWERS = 2000
HELD_OUT_SHARE = 0.4


@dataclass(frozen=True)
class Rated:
    """An answer, with the verdict of the majority of its reviewers."""

    subject: AnswerId
    unit: UUID  # Its task or session.
    passed: bool | None  # None for a tie.
    first_rated_at: datetime
    is_revised: bool
    is_random: bool

    @cached_property
    def is_held_out(self) -> bool:
        """By task or session, so that an answer's near copies are all on its side."""
        digest = hashlib.sha256(self.unit.bytes).digest()
        return int.from_bytes(digest[:4]) < HELD_OUT_SHARE * 2**32


Verdicts = Mapping[AnswerId, Verdict]


def calibrations(workspaces: Workspace | Iterable[Workspace]) -> WorkspaceQuerySet[Calibration]:
    return Calibration.objects.within(workspaces).select_related("workspace", "scorecard")


def as_judge(stored: Any) -> AnyJudge:
    judge = parse_definition(stored)
    assert isinstance(judge, AnyJudge)
    return judge


def scored_questions(scorecard: Scorecard) -> list[Question]:
    """Those whose answers can tell a better answer from a worse."""
    return [each for each in scorecard.latest.questions if len(steps_of(each)) > 1]


def steps_of(question: Question) -> dict[float, list[str]]:
    """The names of its answers, by their scores from the lowest up."""
    steps = defaultdict(list)
    answers: list[tuple[Any, str]] = question.choices
    if question.kind == "many":
        answers = [*(([value], name) for value, name in answers), ([], "no tick")]
    for answer, name in answers:
        if (score := question.score_of(answer)) is not None:
            steps[score].append(name)
    return dict(sorted(steps.items()))


def passing_answers(question: Question, pass_from: float) -> str:
    steps = steps_of(question).items()
    return ", ".join(name for score, names in steps if score >= pass_from for name in names)


def confusion(answers: Iterable[Rated], verdicts: Verdicts) -> Confusion:
    """Ties, judge errors and answers with no verdict are left out."""
    pairs = ((each, verdicts.get(each.subject)) for each in answers)
    return Confusion.of(
        (each.unit, verdict.passed, each.passed)
        for each, verdict in pairs
        if verdict and verdict.passed is not None and each.passed is not None
    )


class Study:
    """A tied judge and the latest rated answers that a reader may see. `among` narrows ratings."""

    def __init__(self, calibration: Calibration, reach: Reach, among: Q | None = None) -> None:
        self.calibration = calibration
        self.judge = as_judge(calibration.definition)
        self.draft = as_judge(calibration.draft) if calibration.draft else None
        self.ratings = selectors.ratings(reach).filter(
            among or Q(),
            workspace_id=calibration.workspace_id,
            scorecard_id=calibration.scorecard_id,
            answers__has_key=calibration.question_key,
        )
        self._verdicts: dict[str, Verdicts] = {}

    @cached_property
    def _asked(self) -> tuple[Question, int]:
        """As the last version to ask it had it, with that version's number."""
        key, versions = self.calibration.question_key, self.calibration.scorecard.versions
        version = versions.filter(stored_questions__contains=[{"key": key}]).latest("number")
        return next(each for each in version.questions if each.key == key), version.number

    @property
    def question(self) -> Question:
        return self._asked[0]

    @property
    def is_still_asked(self) -> bool:
        return self._asked[1] == self.calibration.scorecard.latest_version

    @cached_property
    def rated(self) -> list[Rated]:
        """Newest first. An attempt that got no answer gave a judge nothing to read."""
        votes: dict[AnswerId, list[Any]] = {}
        newest: Any = self.ratings.values_list(*AnswerId._fields, "submitted_at", "id", named=True)
        for row in keyset_walk(newest, order=["-submitted_at", "-id"]):
            votes[AnswerId(*row[:2])] = []
            if len(votes) == MOST_ANSWERS:
                break
        found = self.ratings.filter(about(votes), Q(attempt=None) | ~Q(attempt__answer=None))
        rows = selectors.latest_by_each(found).annotate(
            unit=Coalesce("attempt__revision__task_id", "turn__session_id")
        )
        names = ("unit", "answers", "blind_answers", "submitted_at", "is_random")
        for row in rows.values_list(*AnswerId._fields, *names, named=True):
            blind = row.answers if row.blind_answers is None else row.blind_answers
            score = self.question.score_of(blind.get(self.question.key))
            if score is not None and row.unit:
                votes[AnswerId(*row[:2])].append((row, score >= self.calibration.pass_from))
        return [_majority(subject, cast) for subject, cast in votes.items() if cast]

    @cached_property
    def untuned(self) -> list[Rated]:
        """Without those that the judge was tuned on, which would flatter it."""
        since = self.calibration.tuned_at
        return [
            each
            for each in self.rated
            if since is None or each.is_held_out or each.first_rated_at > since
        ]

    def fingerprint(self, judge: AnyJudge) -> str:
        return judge.fingerprint(self.calibration.model)

    def verdicts(self, judge: AnyJudge) -> Verdicts:
        fingerprint = self.fingerprint(judge)
        if fingerprint not in self._verdicts:
            subjects = [each.subject for each in self.rated]
            found = _graded(subjects, judge, fingerprint)
            rows = Judgement.objects.filter(about(subjects), fingerprint=fingerprint)
            for row in rows.order_by("id").values_list(
                *AnswerId._fields, "score", "passed", "reason"
            ):
                if (subject := AnswerId(*row[:2])) not in found or found[subject].passed is None:
                    found[subject] = Verdict(*row[2:])
            self._verdicts[fingerprint] = found
        return self._verdicts[fingerprint]

    def unjudged(self, judge: AnyJudge) -> list[Rated]:
        """What a replay would judge. A tie could not be compared, so it is not paid for."""
        known = self.verdicts(judge)
        return [e for e in self.rated if e.passed is not None and e.subject not in known]


def _majority(subject: AnswerId, votes: list[tuple[Any, bool]]) -> Rated:
    rows = [row for row, _ in votes]
    lead = sum(1 if passed else -1 for _, passed in votes)
    return Rated(
        subject,
        rows[0].unit,
        passed=lead > 0 if lead else None,
        first_rated_at=min(row.submitted_at for row in rows),
        is_revised=any(
            row.answers.get(key) != said
            for row in rows
            for key, said in (row.blind_answers or {}).items()
        ),
        is_random=any(row.is_random for row in rows),
    )


def _graded(subjects: list[AnswerId], judge: AnyJudge, fingerprint: str) -> dict[AnswerId, Verdict]:
    """What the judge itself said in runs, before anyone overruled it."""
    grades = Grade.objects.filter(
        attempt_id__any=[each.attempt_id for each in subjects if each.attempt_id],
        grading_pass=F("attempt__run__grading_pass"),
        criterion__definition__instructions=judge.instructions,
    )
    rows = list(
        grades.order_by("id").values_list(
            *("attempt_id", "criterion_id", "attempt__run__judge_model", "reason", "overrule"),
            *("score", "passed", "overrule__original_score", "overrule__original_passed"),
        )
    )
    revisions = CriterionRevision.objects.in_bulk({row[1] for row in rows})
    same = {
        (revision_id, model)
        for revision_id, model in {row[1:3] for row in rows}
        if as_judge(revisions[revision_id].definition).fingerprint(model) == fingerprint
    }
    found = {}
    for attempt_id, revision_id, model, reason, overrule, *said in rows:
        if (revision_id, model) in same:
            score, passed = said[2:] if overrule else said[:2]
            found[AnswerId(None, attempt_id)] = Verdict(score, passed, reason)
    return found


def random_confusion(
    workspace: Workspace, reach: Reach, fingerprint: str, among: Q
) -> Confusion | None:
    """The table that may correct a judge's pass rates, or None if it is tied to no question."""
    calibration = calibrations(workspace).filter(fingerprint=fingerprint).first()
    if calibration is None:
        return None
    study = Study(calibration, reach, Q(is_random=True) & among)
    return confusion(study.untuned, study.verdicts(study.judge))
