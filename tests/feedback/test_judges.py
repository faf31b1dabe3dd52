import pytest
from django.urls import reverse

from apps.accounts.models import AuditEntry
from apps.core import operations
from apps.core.models import Operation
from apps.feedback import calibration, replay
from apps.feedback.models import Calibration, Judgement, Rating
from apps.grading.built_in import JUDGES
from apps.runs.models import Grade, Overrule
from apps.traces.models import Source, Turn
from tests.support.factories import (
    GOOD,
    JUDGE,
    finish_operations,
    make_dataset,
    make_member,
    make_rating,
    make_scorecard,
    signed_in,
)
from tests.support.judged import judged_run, rate, tie
from tests.support.model_server import Reply, verdict
from tests.support.otlp import chat

pytestmark = pytest.mark.usefixtures("models")
CELLS = ("bothPassed", "wronglyPassed", "wronglyFailed", "bothFailed")
STEPS = [{"label": each} for each in ("Bad", "Poor", "Fair", "Good", "Great")]
SCALE = GOOD | {"kind": "scale", "options": STEPS}
STRICT = "Be strict."


@pytest.fixture
def scorecard(workspace):
    return make_scorecard(workspace, GOOD, {"key": "why", "kind": "text", "text": "Why?"})


@pytest.fixture
def run(workspace, scorecard, owner):
    """The judge passes 30 answers of 40, and people the first 20."""
    run = judged_run(workspace, [True] * 30 + [False] * 10)
    rate(run, scorecard, owner.user, [True] * 20 + [False] * 20, is_random=True)
    return run


def url(workspace, name, *arguments):
    return reverse(f"feedback:{name}", args=[workspace.slug, *arguments])


def report(api, tied):
    return api.get(f"/calibrations/{tied['id']}")


def cells(figures):
    return [figures[name] for name in CELLS]


def replayed(api, tied, **edit):
    api.write(f"/calibrations/{tied['id']}/replay", edit)
    return finish_operations()


def passes_up_to(last):
    return lambda r: verdict(int(r.prompt.split("Answer ")[1].split(".")[0]) <= last)


def test_a_runs_own_grades_are_compared_with_people(api, pages, workspace, scorecard, run):
    tied = tie(api, scorecard, run)
    assert (cells(tied["figures"]), tied["figures"]["kappa"]) == ([20, 10, 0, 10], 0.5)
    assert tied["figures"]["specificity"]["rate"] == 0.5
    assert (tied["replayCalls"], tied["model"]) == (0, "openai:judge")
    assert tied["headline"] == (
        "Not on its own: it agrees with reviewers on 75.0% of 40 answers (kappa 0.50), "
        "and is too lenient."
    )
    assert api.walk("/calibrations") == [tied]
    assert tied["headline"] in pages.get(url(workspace, "judge", tied["id"])).text
    assert "Polite" in pages.get(url(workspace, "judges")).text
    assert "75.0%" in pages.get(url(workspace, "judge_row", tied["id"])).text

    path = f"/calibrations/{tied['id']}/disagreements"
    parts = [api.walk(path, limit=2, heldOut=each) for each in (False, True)]
    assert sorted(e["answer"] for e in parts[0] + parts[1]) == [
        f"Answer {n}." for n in range(21, 31)
    ]
    for query, shown, folded in (({}, *parts), ({"part": "held-out"}, *parts[::-1])):
        page = pages.get(url(workspace, "judge", tied["id"]), query).text
        assert all(each["saved"]["reason"] in page for each in shown)
        assert not any(each["answer"] in page for each in folded)
    api.get(path, 400, cursor="attempt-0")


def test_the_majority_of_latest_ratings_meets_the_original_verdict(api, workspace, scorecard):
    run = judged_run(workspace, [True, True, True, None, True, "agent_error"])
    first, second, third = (make_member(workspace).user for _ in range(3))
    rate(run, scorecard, first, [False, True, False, True, True, False])
    rate(run, scorecard, first, [False], blind_answers={"good": True})
    rate(run, scorecard, second, [None, False, False])
    rate(run, scorecard, third, [None, None, True])
    rate(run, scorecard, third, [False], state="skipped")
    grade = Grade.objects.get(attempt__task_number=5)
    Overrule.objects.create(grade=grade, run=run, original_passed=False, original_score=0)
    tied = tie(api, scorecard, run)
    assert cells(tied["figures"]) == [1, 1, 1, 0]
    assert [tied[name] for name in ("rated", "ties", "judgeErrors", "revised")] == [5, 1, 1, 1]
    assert (tied["trust"], tied["notRandom"], tied["replayCalls"]) == ("unknown", 3, 0)


def test_a_scale_is_tied_on_the_page_and_outlives_its_question(api, pages, workspace, owner):
    scorecard, run = make_scorecard(workspace, SCALE), judged_run(workspace, [True] * 5)
    rate(run, scorecard, owner.user, range(5))
    form = pages.get(url(workspace, "tie_judge")).context["form"]
    (question,) = form.questions
    judge = next(key for key, each in form.judges.items() if each.name == "Polite")
    sent = {"judge": judge, "question": question, question: "0.75", "model": "nowhere:judge"}
    assert "needs a provider named" in pages.post(url(workspace, "tie_judge"), sent).text
    sent["model"] = form.initial["model"]
    page = pages.post(url(workspace, "tie_judge"), sent, follow=True).text
    assert "reviewers pass with 4, 5" in page
    assert "Untie that first" in pages.post(url(workspace, "tie_judge"), sent).text

    scorecard.versions.create(number=2, stored_questions=[GOOD | {"key": "other"}])
    scorecard.latest_version = 2
    scorecard.save()
    (tied,) = api.walk("/calibrations")
    assert (cells(tied["figures"]), tied["isStillAsked"]) == ([2, 3, 0, 0], False)
    assert "no longer asks" in pages.get(url(workspace, "judge", tied["id"])).text
    pages.post(url(workspace, "untie_judge", tied["id"]))
    assert (api.walk("/calibrations"), Rating.objects.count()) == ([], 5)


def test_a_tie_that_could_not_work_is_refused(api, scorecard, run, elsewhere):
    assert "good (Is it good?)" in tie(api, scorecard, run, 400, questionKey="why")["error"]
    assert "one verdict" in tie(api, scorecard, run, 400, passFrom=0)["error"]
    tie(api, scorecard, run, 404, judge="Rude")
    tie(api, make_scorecard(elsewhere), run, 404)


def test_a_replay_pays_once_for_each_answer(api, scorecard, run, models, monkeypatch):
    monkeypatch.setattr(replay, "PATIENCE", replay.Patience(tries=1))
    odd = {"Answer 1.": Reply("No JSON."), "Answer 2.": Reply("Down.", 503)}
    usual = Reply(verdict(), delay=0.05)
    models["other"] = lambda r: next((odd[each] for each in odd if each in r.prompt), usual)
    tied = tie(api, scorecard, run, judgeModel="openai:other")
    assert tied["replayCalls"] == 40
    assert replayed(api, tied).result == {"judged": 38, "errors": 1, "unanswered": 1}
    assert 1 < models.most_in_flight <= replay.AT_ONCE
    assert Turn.objects.filter(source=Source.JUDGE).count() == len(models.requests) == 40
    assert report(api, tied)["replayCalls"] == 1
    odd.clear()
    assert replayed(api, tied).summary == "Judged 1 answer."
    assert (cells(report(api, tied)["figures"]), len(models.requests)) == ([19, 20, 0, 0], 41)
    assert report(api, tied)["trust"] == "no"


def test_a_stopped_replay_keeps_what_it_paid_for(api, scorecard, run, models):
    models["other"] = Reply(verdict(), delay=0.05)
    tied = tie(api, scorecard, run, judgeModel="openai:other")
    work = Operation.objects.get(id=api.write(f"/calibrations/{tied['id']}/replay")["id"])
    steps = replay.replay(work)
    next(each for each in steps if each.done > 1)
    steps.close()
    assert 1 < Judgement.objects.count() == len(models.requests) < 40
    operations.perform(work.id)
    assert Judgement.objects.count() == len(models.requests) == 40


def test_only_the_latest_answers_are_replayed(api, scorecard, run, models, owner, monkeypatch):
    monkeypatch.setattr(calibration, "MOST_ANSWERS", 3)
    rate(run, scorecard, owner.user, [None] * 7 + [True] * 3)
    tied = tie(api, scorecard, judge="Correctness")
    assert [replayed(api, tied).total for _ in range(2)] == [3, 0]
    assert {each.attempt.task_number for each in Judgement.objects.all()} == {8, 9, 10}


@pytest.mark.parametrize(("status", "most_calls"), [(401, 1), (503, 20)])
def test_a_provider_that_fails_ends_it_early(
    api, scorecard, run, models, monkeypatch, status, most_calls
):
    monkeypatch.setattr(replay, "PATIENCE", replay.Patience(tries=1))
    monkeypatch.setattr(replay, "MOST_SILENT", 4)
    models["other"] = Reply("Not today.", status)
    work = replayed(api, tie(api, scorecard, run, judgeModel="openai:other"))
    assert (work.status, f"{status}: Not today." in work.summary) == ("FAILED", True)
    assert (len(models.requests) <= most_calls, Judgement.objects.count()) == (True, 0)


def test_a_private_chat_stays_private(api, send, pages, workspace, scorecard, owner, models):
    send(*chat("My secret", "Noted", user_id="customer"))
    answers = {"good": False, "why": "Too short"}
    make_rating(workspace, scorecard, owner.user, answers, turn=Turn.objects.get())
    tied = tie(api, scorecard, judge="correctness", judgeModel="openai:judge")
    member, page = signed_in(make_member(workspace)), url(workspace, "judge", tied["id"])
    member.post(url(workspace, "replay_judge", tied["id"]))
    assert finish_operations().total == 0
    replayed(api, tied)
    assert "My secret" in models.requests[0].prompt

    for client, sees in ((pages, True), (member, False)):
        both = client.get(page).text + client.get(page, {"part": "held-out"}).text
        assert {each in both for each in ("My secret", "Too short", "As asked.")} == {sees}
    judged = Turn.objects.get(source=Source.JUDGE)
    trace = member.get(reverse("traces:session", args=[workspace.slug, judged.session_id]))
    assert (trace.status_code, judged.input_tokens) == (200, 100)
    assert not any(each in trace.text for each in ("My secret", "As asked."))


def test_an_edit_is_tried_on_both_parts_and_saved(api, pages, workspace, scorecard, run, models):
    renamed = make_dataset(workspace, criteria=[JUDGE | {"name": "Kind", "weight": 3}], name="Copy")
    unlike = make_dataset(workspace, criteria=[JUDGE | {"model": "openai:other"}], name="Unlike")
    tied, models["judge"] = tie(api, scorecard, run), passes_up_to(18)
    sent = {"instructions": STRICT, "output": "pass_fail", "passMark": 7, "model": "openai:judge"}
    refused = pages.post(url(workspace, "edit_judge", tied["id"]), sent).text
    assert ("less than or equal to 1" in refused, STRICT in refused) == (True, True)
    pages.post(url(workspace, "edit_judge", tied["id"]), sent | {"passMark": 0.5})
    assert finish_operations().total == Judgement.objects.filter(is_trial=True).count() == 40

    draft = report(api, tied)["draft"]
    parts = [draft["tuning"], draft["heldOut"]]
    assert [sum(each[name] for each in parts) for name in ("fixed", "broken")] == [10, 2]
    assert sum(each["edited"]["wronglyFailed"] for each in parts) == 2
    assert report(api, tied)["figures"] == tied["figures"]
    assert "Saved against edited" in pages.get(url(workspace, "judge", tied["id"])).text
    save = url(workspace, "save_judge", tied["id"])
    assert "has changed since" in pages.post(save, {"seen": "stale"}, follow=True).text
    page = pages.post(save, {"seen": draft["fingerprint"]}, follow=True).text
    assert "Changed in the draft of Copy, Sums." in page

    saved = report(api, tied)
    assert (saved["fingerprint"], saved["draft"]) == (draft["fingerprint"], None)
    assert saved["figures"] == draft["heldOut"]["edited"]
    assert saved["tunedOn"] == draft["tuning"]["saved"]["total"]
    for each in (renamed, unlike):
        each.refresh_from_db()
    (copy,) = renamed.draft_criteria
    assert (copy["name"], copy["weight"], copy["instructions"]) == ("Kind", 3, STRICT)
    assert "model" not in copy
    assert unlike.draft_criteria[0]["instructions"] == JUDGE["instructions"]
    assert renamed.versions.get().criteria[0]["instructions"] == JUDGE["instructions"]
    assert workspace.organization.library_criteria.get().definition["instructions"] == STRICT
    assert AuditEntry.objects.get(action="judge.tuned").after["instructions"] == STRICT
    assert not Judgement.objects.filter(is_trial=True)


def test_a_discarded_edit_costs_nothing_to_try_again(api, scorecard, run, models):
    tied = tie(api, scorecard, run)
    replayed(api, tied, instructions=STRICT)
    assert api.write(f"/calibrations/{tied['id']}/discard", status=200) == tied
    api.write(f"/calibrations/{tied['id']}/save", status=400)
    assert (replayed(api, tied, instructions=STRICT).total, len(models.requests)) == (0, 40)
    replayed(api, tied, instructions=JUDGE["instructions"])
    assert Calibration.objects.get().draft is None


@pytest.mark.parametrize(
    ("edited_meanwhile", "names"), [(False, ["Polite"]), (True, ["Polite", "Polite (2)"])]
)
def test_saving_overwrites_no_other_edit(api, workspace, scorecard, edited_meanwhile, names):
    shared = workspace.organization.library_criteria
    entry = shared.create(name="Polite", definition=JUDGE)
    tied = tie(api, scorecard, judge=str(entry.id), judgeModel="openai:judge")
    if edited_meanwhile:
        shared.update(definition=JUDGE | {"instructions": "Theirs."})
    replayed(api, tied, model="openai:better")
    saved = api.write(f"/calibrations/{tied['id']}/save", status=200)
    assert sorted(shared.values_list("name", flat=True)) == names
    assert shared.get(id=saved["judgeId"]).definition["model"] == "openai:better"
    assert report(api, tied)["model"] == "openai:better"


def test_the_library_lists_built_in_judges_first(api, workspace, scorecard, elsewhere):
    shared = workspace.organization.library_criteria
    for name, output in (("Older", "score"), ("Polite", "pass_fail")):
        shared.create(name=name, definition=JUDGE | {"name": name, "output": output})
    shared.create(name="Exact", definition={"name": "Exact", "kind": "exact_match"})
    elsewhere.organization.library_criteria.create(name="Theirs", definition=JUDGE)
    tie(api, scorecard, judgeModel="openai:judge")
    *built_in, newer, older = api.get("/judges")
    assert [each["name"] for each in built_in] == [each.name for each in JUDGES.values()]
    assert {(each["type"], each["orgId"]) for each in built_in} == {("SYSTEM", None)}
    assert built_in[0]["id"] == "afebb98b-9b1f-5585-bc8d-075a1d806c53"
    assert [(e["name"], e["outputType"], e["scorecardCount"]) for e in (newer, older)] == [
        ("Polite", "BOOLEAN", 1),
        ("Older", "FLOAT", 0),
    ]


def test_the_page_takes_no_query_for_each_answer(
    api, pages, workspace, scorecard, run, django_assert_max_num_queries
):
    page = url(workspace, "judge", tie(api, scorecard, run)["id"])
    with django_assert_max_num_queries(17):
        pages.get(page)
