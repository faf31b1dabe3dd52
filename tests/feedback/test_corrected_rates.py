import pytest
from django.urls import reverse
from django.utils import timezone

from apps.core import keeping
from apps.datasets.services import save_version, set_criteria
from apps.feedback.calibration import Study
from apps.feedback.models import Calibration
from apps.grading.definitions import parse_definitions
from apps.runs.models import Attempt, Grade, Overrule, Run
from apps.traces.reach import Reach
from tests.support.factories import (
    JUDGE,
    NUMBER,
    evaluate,
    finish,
    make_dataset,
    make_member,
    make_scorecard,
)
from tests.support.judged import judged_run, rate, tie
from tests.support.model_server import verdict

pytestmark = pytest.mark.usefixtures("models")
# Of 40 rated answers, people uphold 18 of the judge's 20 passes and 15 of its 20 fails.
JUDGE_SAID = [True] * 20 + [False] * 20 + [True] * 60
PEOPLE_SAID = [True] * 18 + [False] * 2 + [True] * 5 + [False] * 15
CORRECTED = 0.8 * 0.9 + 0.2 * 0.25


@pytest.fixture
def scorecard(workspace):
    return make_scorecard(workspace)


@pytest.fixture
def run(workspace, api, scorecard):
    run = judged_run(workspace, JUDGE_SAID)
    tie(api, scorecard, run)
    return run


def values(api, run):
    return api.get(f"/runs/{run.id}/corrected")["judges"][0]["values"]


def fragment(pages, run):
    return pages.get(reverse("feedback:corrected", args=[run.workspace.slug, run.id])).text


def overrule(run, number, name="Polite"):
    grade = Grade.objects.get(attempt__run=run, attempt__task_number=number, criterion__name=name)
    Overrule.objects.create(grade=grade, run=run, original_passed=grade.passed, reason="Wrong.")
    Grade.objects.filter(id=grade.id).update(passed=not grade.passed)
    Attempt.objects.filter(id=grade.attempt_id).update(outcome=("passed", "failed")[grade.passed])
    Run.objects.filter(id=run.id).update(overruled_at=timezone.now())


def test_random_ratings_correct_the_rate(api, pages, run, scorecard, owner):
    rate(run, scorecard, owner.user, PEOPLE_SAID, is_random=True)
    (value,) = values(api, run)
    assert (value["passRate"], value["correctedRate"]) == (0.8, pytest.approx(CORRECTED))
    assert (value["method"], value["ratings"], value["ratingsNeeded"]) == ("own_ratings", 40, 0)
    assert value["correctedInterval"] == pytest.approx([0.61, 0.86], abs=0.02)
    assert values(api, run) == [value]
    page = fragment(pages, run)
    assert all(each in page for each in ("80.0%", "77.0%", "From 40 of its own answers"))


def test_ratings_picked_because_they_failed_change_nothing(api, run, scorecard, owner, workspace):
    other, picked = make_member(workspace).user, [None] * 20 + [True] * 20
    before = values(api, run)
    rate(run, scorecard, other, picked + [False] * 60)
    assert values(api, run) == before
    rate(run, scorecard, owner.user, PEOPLE_SAID, is_random=True)
    before = values(api, run)
    assert before[0]["correctedRate"] == pytest.approx(CORRECTED)
    rate(run, scorecard, owner.user, picked)
    assert values(api, run) == before


def test_too_few_says_how_many_more_and_where_to_get_them(api, pages, run, scorecard, owner):
    rate(run, scorecard, owner.user, PEOPLE_SAID[:18], is_random=True)
    (value,) = values(api, run)
    assert (value["correctedRate"], value["ratings"], value["ratingsNeeded"]) == (None, 18, 12)
    page = fragment(pages, run)
    assert "rate 12 more" in page
    assert f"{reverse('feedback:send', args=[run.workspace.slug])}?run={run.id}" in page


def test_only_what_the_judge_decides_is_corrected(api, workspace, scorecard, owner):
    fixed = [(True, False)] * 30 + [(False, False)] * 10 + [(False, None)] * 5 + ["agent_error"] * 5
    verdicts = [(each, True) for each in JUDGE_SAID] + fixed + [(None, True)] * 7
    run = judged_run(workspace, verdicts, criteria=[JUDGE, NUMBER])
    spared = run.attempts.filter(task_number__range=(91, 100))  # Tasks without this judge.
    Grade.objects.filter(attempt__in=spared, criterion__name="Polite").delete()
    tie(api, scorecard, run)
    rate(run, scorecard, owner.user, PEOPLE_SAID + [None] * 50 + [False] * 67, is_random=True)
    (value,) = values(api, run)
    assert (value["passRate"], value["ratings"]) == (pytest.approx(80 / 150), 40)
    assert value["correctedRate"] == pytest.approx((10 + 70 * 0.9 + 20 * 0.25) / 150)


def test_overruling_the_rated_mistakes_does_not_hide_the_others(api, run, scorecard, owner):
    rate(run, scorecard, owner.user, PEOPLE_SAID, is_random=True)
    for number in range(19, 26):
        overrule(run, number)
    (value,) = values(api, run)
    assert (value["passRate"], value["correctedRate"]) == (0.83, pytest.approx(CORRECTED))


def test_kept_totals_follow_an_overrule(api, workspace, scorecard, owner, monkeypatch):
    monkeypatch.setattr(keeping, "WORTH_KEEPING_SECONDS", -1)
    run = judged_run(workspace, [(each, True) for each in JUDGE_SAID], criteria=[JUDGE, NUMBER])
    tie(api, scorecard, run)
    rate(run, scorecard, owner.user, PEOPLE_SAID, is_random=True)
    assert values(api, run) == values(api, run)
    overrule(run, 100, NUMBER["name"])
    assert values(api, run)[0]["correctedRate"] == pytest.approx(CORRECTED - 0.009)


def test_repeats_narrow_nothing_and_values_stand_alone(api, workspace, run, scorecard, owner):
    repeated = judged_run(workspace, JUDGE_SAID, "right", "wrong", runs_per_task=2)
    for cell in (0, 1):
        rate(repeated, scorecard, owner.user, PEOPLE_SAID, cell, is_random=True)
    first, second = values(api, repeated)
    assert (first["ratings"], second["ratingsNeeded"], second["method"]) == (80, 30, None)
    rate(run, scorecard, owner.user, PEOPLE_SAID, is_random=True)
    assert first["correctedInterval"] == values(api, run)[0]["correctedInterval"]


def test_another_runs_ratings_lend_their_error_rates(api, workspace, run, scorecard, owner):
    rate(run, scorecard, owner.user, PEOPLE_SAID, is_random=True)
    later = judged_run(workspace, [True] * 30 + [False] * 20)
    (value,) = values(api, later)
    assert (value["method"], value["ratings"]) == ("error_rates", 40)
    assert value["correctedRate"] == pytest.approx((0.6 - 2 / 17) / (18 / 23 - 2 / 17))

    Calibration.objects.update(tuned_at=timezone.now())
    assert values(api, later)[0]["method"] is None
    study = Study(Calibration.objects.get(), Reach([workspace]))
    assert study.untuned == [each for each in study.rated if each.is_held_out]
    Calibration.objects.update(tuned_at=run.created_at)
    assert values(api, later) == [value]


def test_a_judge_no_better_than_chance_lends_nothing(api, workspace, run, scorecard, owner):
    rate(run, scorecard, owner.user, [True, False] * 20, is_random=True)
    (value,) = values(api, judged_run(workspace, [True, False] * 3))
    assert (value["correctedRate"], value["ratingsNeeded"]) == (None, 0)
    assert "only 6 answers" in value["note"]
    assert "not clearly better than chance" in value["note"]


def test_no_judge_shows_nothing_and_an_untied_one_a_line(api, pages, workspace, run):
    assert fragment(pages, judged_run(workspace, [True], criteria=[NUMBER])) == ""
    other = judged_run(workspace, [True], judge_model="openai:another")
    (judge,) = api.get(f"/runs/{other.id}/corrected")["judges"]
    assert (judge["calibrationId"], judge["values"]) == (None, [])
    page = fragment(pages, other)
    assert ("Not checked against reviewers" in page, "<table" in page) == (True, False)
    query = {"run": other.id, "judge": judge["fingerprint"]}
    form = pages.get(reverse("feedback:tie_judge", args=[workspace.slug]), query).text
    assert ("selected>Polite" in form, 'value="openai:another"' in form) == (True, True)


@pytest.mark.django_db(transaction=True)
def test_a_regraded_run_is_corrected_for_its_new_judge(api, workspace, scorecard, models):
    models["judge"] = verdict()
    dataset = make_dataset(workspace, criteria=[JUDGE])
    run = evaluate(dataset, judge_model="openai:judge")
    set_criteria(
        dataset=dataset, definitions=parse_definitions([JUDGE | {"instructions": "Kind?"}])
    )
    save_version(dataset=dataset, author=None)
    tied = tie(api, scorecard, run)
    api.write(f"/runs/{run.id}/regrade")
    (judge,) = api.get(f"/runs/{finish(run).id}/corrected")["judges"]
    assert judge["calibrationId"] == tied["id"]
    assert "decides only 3 answers" in judge["values"][0]["note"]
