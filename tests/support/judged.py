"""Finished runs whose grades a test chooses, made without calling any model."""

from django.utils import timezone

from apps.feedback.models import Rating
from apps.grading.definitions import parse_definitions
from apps.grading.services import revision_ids
from apps.runs.models import Attempt, Grade, Run
from tests.support.factories import JUDGE, make_benchmark, make_dataset, make_run, sums


def judged_run(workspace, verdicts, *models, criteria=(JUDGE,), dataset=None, **options):
    """For each task: a verdict, a tuple with one for each criterion, or "agent_error"."""
    dataset = dataset or make_dataset(workspace, sums(len(verdicts)), criteria)
    judge_model = options.pop("judge_model", "openai:judge")
    run = make_run(make_benchmark(dataset, *models, judge_model=judge_model), **options)
    definitions = {each.digest(): each for each in parse_definitions(dataset.draft_criteria)}
    ids = revision_ids(organization_id=workspace.organization_id, by_digest=definitions)
    attempts, grades = list(run.attempts.all()), []
    for attempt in attempts:
        given = verdicts[attempt.task_number - 1]
        if given == "agent_error":
            attempt.outcome = given
            continue
        given = given if isinstance(given, tuple) else (given,)
        attempt.answer = f"Answer {attempt.task_number}."
        attempt.outcome = (
            "failed" if False in given else "judge_error" if None in given else "passed"
        )
        grades += [
            Grade(
                attempt=attempt,
                grading_pass=1,
                criterion_id=ids[digest],
                score=passed,
                passed=passed,
                reason=f"Reason {attempt.task_number}.",
            )
            for digest, passed in zip(definitions, given, strict=False)
        ]
    Attempt.objects.bulk_update(attempts, ["outcome", "answer"])
    Grade.objects.bulk_create(grades)
    Run.objects.filter(id=run.id).update(status="COMPLETED", finished_at=timezone.now())
    return Run.objects.get(id=run.id)


def rate(run, scorecard, reviewer, answers, cell=0, **fields):
    """Answers the question "good" for the first tasks. None skips one."""
    attempts = run.attempts.filter(cell_number=cell).order_by("task_number")
    now = timezone.now()
    Rating.objects.bulk_create(
        Rating(
            workspace=run.workspace,
            scorecard=scorecard,
            version=scorecard.latest,
            reviewer=reviewer,
            attempt=attempt,
            answers={"good": answer},
            **{"state": "submitted", "submitted_at": now, "answered_at": now} | fields,
        )
        for attempt, answer in zip(attempts, answers, strict=False)
        if answer is not None
    )


def tie(api, scorecard, run=None, status=201, **body):
    source = {"datasetId": str(run.versions.get().dataset_id)} if run else {}
    usual = {"judge": "Polite", "scorecardId": str(scorecard.id), "questionKey": "good"}
    return api.write("/calibrations", usual | source | body, status)
