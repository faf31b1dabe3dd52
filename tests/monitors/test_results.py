from datetime import timedelta
from decimal import Decimal

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from django.utils import timezone

from apps.core import keeping, operations
from apps.core.models import Operation
from apps.feedback.models import Calibration, Judgement, Queue
from apps.grading.definitions import parse_definition
from apps.grading.statistics.intervals import wilson
from apps.monitors.figures import patterns_in
from apps.monitors.models import Monitor, Result, Watch
from apps.traces.labels import relabel
from apps.traces.models import Label, Turn
from tests.monitors.conftest import FILE
from tests.support import factories
from tests.support.api import Api
from tests.support.factories import JUDGE, make_key, make_member, signed_in
from tests.support.otlp import AN_HOUR_AGO, chat

FINGERPRINT = parse_definition(JUDGE).fingerprint("openai:judge")
DAY = 24 * 3600


@pytest.fixture
def monitor(create):
    return Monitor.objects.get(id=create()["id"])


@pytest.fixture
def grade(monitor, send):
    """Stores a chat and a result for each verdict. `other` is a second, heavier criterion's."""

    def store(verdicts, other=None, **about):
        first = Turn.objects.count() + 1
        numbers = range(first, first + len(verdicts))
        send(*(each for n in numbers for each in chat(f"Question {n}", trace=n, **about)))
        turns = list(Turn.objects.order_by("trace_id")[first - 1 :])
        for turn, passed in zip(turns, verdicts, strict=True):
            score = None if passed is None else float(passed)
            said = {"name": "Polite", "score": score, "passed": passed, "reason": "Curt."}
            said["fingerprint"] = FINGERPRINT
            Judgement.objects.create(turn=turn, **said)
            heavy = {"name": "B", "weight": 9, "score": float(bool(other)), "passed": other}
            monitor.results.create(
                turn=turn,
                session_id=turn.session_id,
                at=turn.started_at,
                graded_at=timezone.now(),
                state={True: "passed", False: "failed", None: "error"}[other or passed],
                score=score,
                grades=[said | {"weight": 1}, *[heavy | {"reason": ""}] * bool(other)],
                cost=Decimal("0.01"),
            )
        return turns

    return store


def page_of(monitor):
    return reverse("monitors:detail", args=[monitor.workspace.slug, monitor.id])


def test_results_count_requests_and_the_interval_counts_sessions(monitor, grade, api):
    grade([True, True, False], session="a")
    grade([True, True, True, None], session="b", at=AN_HOUR_AGO - 20 * DAY)
    found = api.get(f"/monitors/{monitor.id}/results")
    counts = [found[each] for each in ("graded", "passed", "failed", "errors", "skipped")]
    assert (counts, found["costUsd"], found["passRate"]) == ([6, 5, 1, 1, 0], 0.07, 5 / 6)
    assert found["interval"] == pytest.approx(list(wilson(5 / 6, 2)))
    rates = {"passed": 5, "failed": 1, "errors": 1, "passRate": 5 / 6, "score": 5 / 6}
    assert found["criteria"] == [{"name": "Polite", **rates}]
    since = {"from": str(timezone.now().date() - timedelta(days=5))}
    assert api.get(f"/monitors/{monitor.id}/results", **since)["graded"] == 3
    assert len(api.walk(f"/monitors/{monitor.id}/grades", limit=2)) == 7
    (failed,) = api.walk(f"/monitors/{monitor.id}/grades", outcome="failed")
    assert (failed["traceId"], failed["grades"][0]["reason"]) == (f"{3:032x}", "Curt.")


def test_the_chart_follows_the_readers_days(monitor, grade, pages):
    noon = (timezone.now() - timedelta(days=3)).replace(hour=12, minute=0).timestamp()
    grade([True], at=noon - 3 * 3600)
    grade([False], at=noon + 4 * 3600)
    for zone, rates in (("UTC", [0.5]), ("Asia/Tokyo", [1, 0])):
        pages.cookies["evals_zone"] = zone
        (series,) = pages.get(page_of(monitor)).context["charts"]["rate"]["series"]
        assert [each for each in series["values"] if each is not None] == rates


def test_figures_are_open_and_reasons_are_as_private_as_their_chats(monitor, grade, workspace):
    member = make_member(workspace)
    (own,), (other,) = grade([False], user_id=member.user.email), grade([False], user_id="ann")
    theirs, pages = Api(make_key(member, workspace, ["evals:read"])), signed_in(member)
    assert theirs.get(f"/monitors/{monitor.id}/results")["failed"] == 2
    (listed,) = theirs.walk(f"/monitors/{monitor.id}/grades")
    assert listed["sessionId"] == str(own.session_id)
    page = pages.get(page_of(monitor)).text
    assert (page.count("Curt."), "Question 2" in page) == (1, False)
    mine, hidden = (
        pages.get(reverse("monitors:session_grades", args=[workspace.slug, each.session_id]))
        for each in (own, other)
    )
    assert ("Curt." in mine.text, hidden.status_code) == (True, 404)
    Result.objects.all().delete()
    assert pages.get(mine.request["PATH_INFO"]).content == b""


def test_random_ratings_correct_the_rate_where_the_judge_decides(monitor, grade, api, owner, pages):
    workspace, scorecard = monitor.workspace, factories.make_scorecard(monitor.workspace)
    Calibration.objects.create(
        workspace=workspace,
        scorecard=scorecard,
        question_key="good",
        definition=JUDGE,
        model="openai:judge",
        fingerprint=FINGERPRINT,
    )

    def corrected(**query):
        (judge,) = api.get(f"/monitors/{monitor.id}/results", **query)["corrected"]
        return judge["method"], judge["correctedRate"], judge["ratingsNeeded"]

    earlier = {"at": AN_HOUR_AGO - 20 * DAY}
    turns = grade([True] * 20 + [False] * 20, **earlier)
    fixed = grade([False] * 10, other=True, **earlier)
    assert corrected() == (None, None, 30)
    queue = Queue.objects.create(workspace=workspace, name="Daily", scorecard=scorecard)
    for drawn in (30, 50):
        pages.post(f"{page_of(monitor)}sample/?period=30d", {"queue": queue.id, "count": 30})
        assert queue.items.filter(is_random=True).count() == drawn
    for number, turn in enumerate([*turns, *fixed]):
        answers = {"good": number < 15}
        factories.make_rating(workspace, scorecard, owner.user, answers, turn=turn, is_random=True)
    assert corrected() == ("own_ratings", pytest.approx((15 + 10) / 50), 0)
    # The judge passes every good answer, and 5 of the 35 bad ones.
    grade([True] * 8 + [False] * 6)
    since = {"from": str(timezone.now().date() - timedelta(days=5))}
    assert corrected(**since) == ("error_rates", pytest.approx(0.5), 0)
    assert "From the judge&#x27;s error rates" in pages.get(page_of(monitor)).text


def test_the_page_and_the_overview_say_whether_quality_is_slipping(monitor, grade, pages):
    grade([True, False])
    grade([True], at=AN_HOUR_AGO - 8 * DAY)
    page, home = page_of(monitor), f"/w/{monitor.workspace.slug}/"
    assert "Too early to tell" in pages.get(page).text
    state = {"baseline_passes": 900, "baseline_size": 1000}
    Watch.objects.create(monitor=monitor, grading="", state=state)
    assert "Quality is steady" in pages.get(page).text
    alert = {"baseline_rate": 0.9, "rate": 0.6, "sessions": 40, "undelivered": ["webhook"]}
    monitor.alerts.create(kind="fell", problem="The webhook answered 500.", **alert)
    slipping, overview = pages.get(page).text, pages.get(home)
    assert all(each in slipping for each in ("Quality is slipping", "answered 500"))
    assert "fell to 60.0%" in overview.text
    assert overview.context["stats"][-1][:4] == ("Monitor pass rate", "50.0%", "−50.0 points", True)
    assert "Too early to tell" in pages.post(f"{page}accept-rate/", follow=True).text
    assert "fell to" not in pages.get(home).text


def test_a_backfill_says_its_size_and_can_be_stopped(monitor, grade, api, send, pages):
    grade([True])
    send(*chat(trace=7), *chat(trace=8))
    Monitor.objects.update(is_paused=True)
    factories.finish_turns()
    path, body = f"/monitors/{monitor.id}/backfill", {"from": "2020-01-01"}
    counted = {"requests": 2, "estimatedCostUsd": 0.02, "isQueued": False}
    assert api.write(path, body | {"dryRun": True}, 200) == counted
    assert api.write(path, body, 200) == counted | {"isQueued": True}
    assert "2 requests to go" in pages.get(page_of(monitor)).text
    api.write(path, None, 200, "DELETE")
    assert monitor.results.count() == 1


def test_a_rename_reaches_the_labels(monitor, grade, api):
    turns = grade([True])
    relabel(turns, "monitor", monitor.id, monitor.name, [(turns[0], "pass")])
    api.write(f"/monitors/{monitor.id}", FILE | {"name": "Tone", "revision": 1}, 200, "PUT")
    assert Label.objects.get().name == "Tone"


def test_a_worker_renames_many_labels_with_the_latest_name(monitor, grade, api, monkeypatch):
    monkeypatch.setattr("apps.traces.renaming.AT_ONCE", 2)
    turns = grade([True] * 3)
    relabel(turns, "monitor", monitor.id, monitor.name, [(each, "pass") for each in turns])
    for revision, name in enumerate(("Tone", "Manners"), 1):
        change = {"name": name, "revision": revision}
        api.write(f"/monitors/{monitor.id}", FILE | change, 200, "PUT")
    assert set(Label.objects.values_list("name", flat=True)) == {"Live"}
    for work in Operation.objects.order_by("-created_at"):
        operations.perform(work.id)
    assert set(Label.objects.values_list("name", flat=True)) == {"Manners"}


def test_results_that_differ_only_in_their_reasons_are_read_as_one(monitor, grade):
    grade([True, True, False])
    first = monitor.results.earliest("id")
    first.grades[0] |= {"reason": "Kind.", "sessionId": "1"}
    first.save()
    assert sorted(each["alike"] for each in patterns_in(monitor.results.all())) == [1, 2]


def test_kept_figures_show_a_backfills_start_and_end_at_once(monitor, grade, api, monkeypatch):
    def counts():
        found = api.get(f"/monitors/{monitor.id}/results")
        return found["passed"], found["errors"], found["waiting"]

    monkeypatch.setattr(keeping, "WORTH_KEEPING_SECONDS", -1)
    monkeypatch.setattr(keeping, "LIVE_SHARE", 1e-9)
    grade([True, None])
    factories.finish_turns()
    assert counts() == (1, 1, 0)
    grade([True])
    assert counts() == (1, 1, 0)
    api.write(f"/monitors/{monitor.id}/backfill", {"from": "2020-01-01"}, 200)
    assert counts() == (2, 0, 1)
    monitor.results.update(state="passed")
    assert counts() == (3, 0, 0)


def test_a_large_monitors_figures_follow_its_page(monitor, grade, pages, monkeypatch):
    monkeypatch.setattr("apps.monitors.views.monitors.QUICK_RESULTS", 1)
    grade([True, False])
    assert "Adding up" in pages.get(page_of(monitor)).text
    fragment = {"HX-Request": "true", "HX-Target": "figures"}
    assert "50.0%" in pages.get(page_of(monitor), headers=fragment).text


def test_more_monitors_and_failures_take_no_more_queries(monitor, grade, create, pages):
    def queries():
        with CaptureQueriesContext(connection) as made:
            pages.get(page_of(monitor))
            pages.get(reverse("monitors:list", args=[monitor.workspace.slug]))
        return len(made)

    grade([False])
    few = queries()
    grade([False] * 5)
    create(name="Another")
    assert queries() <= few


def test_a_new_monitors_backfill_is_priced_from_its_judges(create, api, send):
    send(*chat())
    factories.finish_turns()
    costs = [
        api.write(
            f"/monitors/{create(judgeModel=model)['id']}/backfill", {"from": "2020-01-01"}, 200
        )
        for model in ("openai:gpt-4o-mini", "openai:judge")
    ]
    assert 0.0001 < costs[0]["estimatedCostUsd"] < 0.0003
    assert costs[1]["estimatedCostUsd"] is None


def test_a_monitors_own_judge_can_be_tied(monitor, grade, pages):
    grade([True])
    factories.make_scorecard(monitor.workspace)
    assert "Not tied yet" in pages.get(page_of(monitor)).text
    for _ in range(2):
        form = pages.post(f"{page_of(monitor)}tie/", {"judge": "Polite"}, follow=True).context[
            "form"
        ]
    assert form.judges[form.initial["judge"]].fingerprint("") == FINGERPRINT
    assert monitor.workspace.organization.library_criteria.count() == 1
