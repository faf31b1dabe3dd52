"""Tying a judge to a scorecard question, and editing it."""

from dataclasses import dataclass
from typing import Any, Literal
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Max
from django.http import Http404
from django.utils import timezone

from apps.accounts import audit
from apps.accounts.actors import Actor
from apps.accounts.models import Workspace
from apps.agents.providers import find_model, providers_of
from apps.benchmarks.selectors import usual_judge_model
from apps.core.api import Input, Schema
from apps.core.locks import lock_keys
from apps.core.text import counted
from apps.datasets import services as dataset_services
from apps.datasets.models import Dataset, Revision
from apps.datasets.selectors import datasets
from apps.feedback.answer_ids import about
from apps.feedback.calibration import Study, as_judge, calibrations, scored_questions, steps_of
from apps.feedback.models import Calibration, Judgement, Scorecard, Tuning
from apps.grading import library
from apps.grading.definitions import parse_definitions
from apps.grading.library import AnyJudge
from apps.grading.models import LibraryCriterion
from apps.traces.reach import Reach


@dataclass(frozen=True)
class Tie:
    judge: AnyJudge
    scorecard: Scorecard
    question_key: str
    pass_from: float = 0.5
    model: str = ""


class Edit(Input):
    """What is left out stays as it is."""

    instructions: str | None = None
    output: Literal["score", "pass_fail"] | None = None
    pass_mark: float | None = None
    model: str | None = None


class ChangedDataset(Schema):
    id: UUID
    name: str


class Saved(Schema):
    judge_id: UUID
    datasets: list[ChangedDataset]
    summary: str


def judges_of(dataset: Dataset) -> list[AnyJudge]:
    return [e for e in parse_definitions(dataset.draft_criteria) if isinstance(e, AnyJudge)]


@transaction.atomic
def tie(*, actor: Actor, workspace: Workspace, wanted: Tie) -> Calibration:
    questions = {each.key: each for each in scored_questions(wanted.scorecard)}
    if wanted.question_key not in questions:
        known = "; ".join(f"{key} ({each.text})" for key, each in questions.items()) or "none"
        raise ValidationError({"question": f"Choose one of its scored questions: {known}."})
    scores = list(steps_of(questions[wanted.question_key]))
    if not scores[0] < wanted.pass_from <= scores[-1]:
        raise ValidationError(
            f"Every answer would get one verdict. Pass from above {scores[0]:g}, "
            f"and at most {scores[-1]:g}."
        )
    model = wanted.judge.model or wanted.model or usual_judge_model(workspace)
    _check_model(workspace, model)
    calibration = Calibration(
        workspace=workspace,
        scorecard=wanted.scorecard,
        question_key=wanted.question_key,
        pass_from=wanted.pass_from,
        definition=wanted.judge.as_json(),
        model=model,
        fingerprint=wanted.judge.fingerprint(model),
    )
    _check_is_alone(calibration)
    calibration.library_criterion = _entry_holding(actor, calibration)
    tunings = Tuning.objects.filter(workspace=workspace, fingerprint=calibration.fingerprint)
    calibration.tuned_at = tunings.aggregate(last=Max("tuned_at"))["last"]
    calibration.save()
    audit.record(actor, "judge.tied", wanted.judge.name, after=_terms(calibration))
    return calibration


@transaction.atomic
def untie(*, actor: Actor, calibration: Calibration) -> None:
    """Ratings and verdicts stay, so tying it again costs nothing."""
    audit.record(actor, "judge.untied", calibration.definition["name"], before=_terms(calibration))
    if calibration.tuned_at:
        names = ("workspace_id", "fingerprint", "tuned_at")
        Tuning.objects.create(**audit.fields_of(calibration, names))
    calibration.delete()


def _check_model(workspace: Workspace, model: str) -> None:
    if not model:
        raise ValidationError({"model": "Name the judge's model, as provider:model."})
    try:
        find_model(providers_of(workspace.organization), model)
    except ValidationError as error:
        raise ValidationError({"model": error.messages}) from None


@transaction.atomic
def edit(*, calibration: Calibration, change: Edit) -> None:
    """Changes the draft. One that is back to the saved judge is no draft."""
    _lock(calibration)
    stored = (calibration.draft or calibration.definition) | change.model_dump(exclude_none=True)
    if stored.get("model") in ("", calibration.model):
        stored["model"] = calibration.definition.get("model")
    draft = as_judge(stored)
    _check_model(calibration.workspace, draft.model or calibration.model)
    calibration.draft = None if is_same(draft, calibration) else draft.as_json()
    calibration.save(update_fields=["draft"])


def discard(*, calibration: Calibration) -> None:
    """Its verdicts stay, so trying the same edit again costs nothing."""
    calibration.draft = None
    calibration.save(update_fields=["draft"])


@transaction.atomic
def save(*, actor: Actor, calibration: Calibration, seen: str | None = None) -> Saved:
    """`seen` is the fingerprint of the draft that the person was shown."""
    _lock(calibration)
    study = Study(calibration, Reach([calibration.workspace]))
    if not (draft := study.draft):
        raise ValidationError("This judge has no edit to save.")
    fingerprint = study.fingerprint(draft)
    if seen not in (None, fingerprint):
        raise ValidationError("The edit has changed since you saw it. Look at it, then save again.")

    held = _entry_holding(actor, calibration)
    if held:
        shared = _edited(as_judge(held.definition), draft, calibration)
    else:
        shared = draft.model_copy(
            update={"name": library.free_name(actor.organization, draft.name)}
        )
    entry = library.save(actor=actor, definition=shared, replacing=held.id if held else None)
    changed = _save_in_datasets(calibration, draft)
    notes = [
        f"Saved {'' if held else 'as a new entry '}in the library as “{entry.name}”.",
        f"Changed in the draft of {', '.join(each.name for each in changed)}. "
        "Runs use it once you save a version there."
        if changed
        else "No dataset here held this judge.",
    ]
    own = Revision.objects.filter(dataset__in=datasets(calibration.workspace)).current()
    if tasks := own.filter(criteria__contains=[{"instructions": study.judge.instructions}]).count():
        notes.append(f"Left as they were: the own criteria of {counted(tasks, 'task')}.")

    trials = Judgement.objects.filter(about(each.subject for each in study.rated))
    trials.filter(fingerprint=fingerprint).update(is_trial=False)
    before = calibration.definition
    calibration.definition, calibration.draft = draft.as_json(), None
    calibration.fingerprint, calibration.model = fingerprint, draft.model or calibration.model
    calibration.library_criterion, calibration.tuned_at = entry, timezone.now()
    _check_is_alone(calibration)
    calibration.save()
    after = calibration.definition | {"datasets": [each.name for each in changed] or None}
    audit.record(actor, "judge.tuned", draft.name, before=before, after=after)
    return Saved(judge_id=entry.id, datasets=changed, summary=" ".join(notes))


def _save_in_datasets(calibration: Calibration, draft: AnyJudge) -> list[ChangedDataset]:
    holding = datasets(calibration.workspace).filter(
        draft_criteria__contains=[{"instructions": calibration.definition["instructions"]}]
    )
    changed = []
    for dataset in holding.order_by("name", "id"):
        dataset_services.lock(dataset)
        copies = [each for each in judges_of(dataset) if is_same(each, calibration)]
        for copy in copies:
            edited = _edited(copy, draft, calibration)
            dataset_services.put_criterion(
                dataset=dataset, task_id=None, replacing=copy.name, definition=edited
            )
        if copies:
            changed.append(ChangedDataset.model_validate(dataset))
    return changed


def _edited(copy: AnyJudge, draft: AnyJudge, calibration: Calibration) -> AnyJudge:
    """A copy keeps how it counts, and names a model only if it did or the edit changed it."""
    kept: dict[str, Any] = {"name": copy.name, "weight": copy.weight, "must_pass": copy.must_pass}
    if draft.model in (None, calibration.model):
        kept["model"] = copy.model
    return draft.model_copy(update=kept)


def is_same(judge: AnyJudge, calibration: Calibration) -> bool:
    return judge.fingerprint(calibration.model) == calibration.fingerprint


def _entry_holding(actor: Actor, calibration: Calibration) -> LibraryCriterion | None:
    """Not one that has been edited since, whose edit a save would overwrite."""
    found = [
        entry.shared
        for entry, judge in library.judges(actor.organization)
        if entry.shared and is_same(judge, calibration)
    ]
    linked = [each for each in found if each.id == calibration.library_criterion_id]
    named = [each for each in found if each.name == calibration.definition["name"]]
    return next(iter(linked + named + found), None)


def _check_is_alone(calibration: Calibration) -> None:
    """With two ties, a judge would have two corrected rates."""
    lock_keys([calibration.workspace_id.int])
    same = calibrations(calibration.workspace).filter(fingerprint=calibration.fingerprint)
    if other := same.exclude(id=calibration.id).first():
        raise ValidationError(
            f"This judge, with this model, is tied to a question of {other.scorecard.name} "
            "already. Untie that first."
        )


def _lock(calibration: Calibration) -> None:
    try:
        calibration.refresh_from_db(from_queryset=Calibration.objects.select_for_update())
    except Calibration.DoesNotExist:
        raise Http404("No such judge.") from None


def _terms(calibration: Calibration) -> dict[str, Any]:
    terms = audit.fields_of(calibration, ("question_key", "pass_from", "model"))
    return {"scorecard": calibration.scorecard.name, **terms}
