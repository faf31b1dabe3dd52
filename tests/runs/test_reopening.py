from decimal import Decimal

import pytest
from django.core.exceptions import ValidationError

from apps.accounts.actors import actor_for
from apps.core import disk
from apps.datasets import services as datasets
from apps.grading.definitions import parse_definition, parse_definitions
from apps.overview.erasure import _blank
from apps.runs import costs, reopening, services
from apps.runs.models import Grade, Run
from apps.runs.overruling import overrule
from apps.runs.reopening import Reopening
from apps.runs.summary import summary_of
from tests.support.factories import (
    JUDGE,
    NUMBER,
    begin_work,
    evaluate,
    finish,
    make_benchmark,
    make_dataset,
    make_run,
    sums,
)
from tests.support.live import wait_for
from tests.support.model_server import Reply, add_up, verdict

pytestmark = pytest.mark.django_db(transaction=True)
EVEN = {"name": "Even", "kind": "exact_match", "match": "regex", "text": "[02468]$"}


def again(action, run, **options):
    action(run=run, options=Reopening(**options))
    return finish(run)


def counts(run):
    value = summary_of(run).values[0]
    return value.passed, value.failed, value.agent_errors, value.judge_errors, value.not_run


def save_criteria(dataset, *criteria):
    datasets.set_criteria(dataset=dataset, definitions=parse_definitions(criteria))
    datasets.save_version(dataset=dataset, author=None)


def stopped_half_way(dataset, models):
    models["right"] = lambda request: Reply(add_up(request), delay=0.05)
    run = make_run(make_benchmark(dataset), concurrency=1)
    work = begin_work(run)
    wait_for(lambda: len(models.requests) >= 3, every=0.01)
    services.stop_run(run=run)
    work.result(30)
    run.refresh_from_db()
    assert (run.status, 0 < run.done < run.total) == ("STOPPED", True)
    return run


def test_resume_keeps_its_version_and_asks_nothing_twice(workspace, models):
    dataset = make_dataset(workspace, sums(30), [NUMBER])
    run = stopped_half_way(dataset, models)
    save_criteria(dataset, EVEN)
    again(reopening.resume, run)
    assert (run.status, run.stop_reason, counts(run)) == ("COMPLETED", "", (30, 0, 0, 0, 0))
    assert len(models.requests) == len(again(reopening.resume, run).attempts.all()) == 30


def test_a_run_that_failed_on_a_wrong_key_resumes(workspace, models):
    models["right"] = Reply("Incorrect API key", 401)
    run = evaluate(make_dataset(workspace))
    models["right"] = add_up
    assert (run.status, again(reopening.resume, run).status) == ("FAILED", "COMPLETED")
    assert (counts(run), set(run.attempts.values_list("error", flat=True))) == (
        (3, 0, 0, 0, 0),
        {""},
    )


def test_retry_redoes_only_what_erred_and_keeps_its_cost(workspace, models):
    for name in ("right", "judge", "second"):
        workspace.organization.prices.create(model=name, input=10_000, output=0)
    models["right"] = lambda r: Reply("No", 400) if "is 0 " in r.prompt else add_up(r)
    models["second"] = lambda r: "Hmm" if "is 1 " in r.prompt else verdict()
    criteria = [JUDGE, JUDGE | {"name": "Second", "model": "openai:second"}]
    run = evaluate(make_dataset(workspace, sums(4), criteria), judge_model="openai:judge")
    assert counts(run) == (2, 0, 1, 1, 0)
    models.reset()
    models["second"] = verdict()
    assert counts(again(reopening.retry_errors, run)) == (4, 0, 0, 0, 0)
    assert [len(models.asked(name)) for name in ("right", "judge", "second")] == [1, 1, 2]
    costs.refresh_costs(workspace=workspace)
    run.refresh_from_db()
    assert summary_of(run).cost_usd == 4 + 4 + 5
    assert reopening.retry_errors(run=run, options=Reopening()) == 0


def test_regrade_uses_the_latest_criteria_and_keeps_the_earlier_grades(workspace, models):
    dataset = make_dataset(workspace, sums(4), [NUMBER])
    run = evaluate(dataset)
    task_id = dataset.revisions.get(golden="2").task_id
    own = parse_definition(EVEN | {"name": "Own", "text": "never"})
    datasets.put_criterion(dataset=dataset, task_id=task_id, replacing="", definition=own)
    save_criteria(dataset, EVEN)
    datasets.set_criteria(dataset=dataset, definitions=[])  # Unsaved, so left out.
    assert (counts(again(reopening.regrade, run)), len(models.requests)) == ((1, 3, 0, 0, 0), 4)
    assert run.earlier_passes.get().summary["values"][0]["passed"] == 4
    assert Grade.objects.filter(grading_pass=1, passed=True).count() == 4


def test_regrading_a_stopped_run_calls_no_agent_and_it_can_still_resume(workspace, models):
    dataset = make_dataset(workspace, sums(30), [NUMBER])
    run = stopped_half_way(dataset, models)
    asked = len(models.requests)
    save_criteria(dataset, EVEN)
    again(reopening.regrade, run)
    assert (run.status, run.stop_reason, len(models.requests)) == ("STOPPED", "user", asked)
    assert counts(again(reopening.resume, run)) == (15, 15, 0, 0, 0)


def test_an_overrule_stands_while_its_criterion_does(workspace, models, owner):
    dataset = make_dataset(workspace, sums(2), [NUMBER])
    run = evaluate(dataset)
    grade = Grade.objects.earliest("id")
    overrule(actor=actor_for(owner), run=run, grade_id=grade.id, passed=False, reason="Luck.")
    assert (counts(again(reopening.regrade, run))[:2], summary_of(run).overruled) == ((1, 1), 1)
    save_criteria(dataset, NUMBER | {"match": "equals"})
    assert (counts(again(reopening.regrade, run))[:2], summary_of(run).overruled) == ((2, 0), 0)


def test_a_run_that_is_going_is_not_regraded(workspace, models):
    run = make_run(make_benchmark(make_dataset(workspace)))
    with pytest.raises(ValidationError, match="not ended"):
        reopening.regrade(run=run, options=Reopening())
    workspace.organization.prices.create(model="right", input=1, output=1)
    assert again(reopening.resume, run, max_cost_usd=5).max_cost == Decimal(5)


def test_regrade_leaves_an_erased_tasks_score_as_it_was(workspace, models):
    dataset = make_dataset(workspace, sums(2), [NUMBER])
    run = evaluate(dataset)
    _blank(workspace, dataset.revisions.filter(golden="1"))
    assert counts(again(reopening.regrade, run)) == (2, 0, 0, 0, 0)
    assert Grade.objects.filter(grading_pass=2).count() == 2


def test_regrading_a_half_graded_answer_starts_afresh_and_changes_no_outcome(
    api, workspace, models
):
    dataset = make_dataset(workspace, sums(2), [NUMBER, EVEN])
    run = evaluate(dataset)
    # As a stop leaves it: "1" has passed its first criterion, and not met the one that it fails.
    half = run.attempts.filter(revision__golden="1")
    Grade.objects.get(attempt__in=half, criterion__name="Even").delete()
    half.update(outcome="not_run", score=None)
    Run.objects.update(status="STOPPED", stop_reason="user", done=1)
    assert (counts(again(reopening.regrade, run)), len(models.requests)) == ((1, 1, 0, 0, 0), 2)
    assert (run.status, half.get().grades.filter(grading_pass=2).count()) == ("COMPLETED", 2)
    assert api.get(f"/runs/{run.id}/passes")[0]["changedAttempts"] == 0


def test_a_full_disk_refuses_a_new_run_and_a_regrade(api, workspace, models, monkeypatch):
    run = evaluate(make_dataset(workspace, sums(2), [NUMBER]))
    monkeypatch.setattr(disk, "room", lambda: 0)
    for path in (f"/benchmarks/{run.benchmark_id}/runs", f"/runs/{run.id}/regrade"):
        assert api.write(path, {}, 507)["code"] == "DISK_FULL"
    stored = Run.objects.get()
    assert (stored.status, stored.grading_pass) == ("COMPLETED", 1)
    assert set(stored.attempts.values_list("outcome", flat=True)) == {"passed"}
