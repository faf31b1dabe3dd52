import csv
import io
from datetime import UTC, date, datetime

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from apps.accounts.models import AuditEntry, Capability, User
from apps.core import keeping
from apps.core.ids import new_id
from apps.feedback import reviewing
from apps.feedback.models import Queue, Scorecard
from apps.grading.statistics.intervals import score_interval
from apps.traces.models import Label, Turn
from tests.grading.test_agreement import PUBLISHED
from tests.support import factories
from tests.support.api import Api
from tests.support.factories import make_key, make_member, make_scorecard
from tests.support.otlp import chat

FIVE = [{"label": name} for name in ("Awful", "Poor", "Fair", "Fine", "Great")]
QUESTIONS = (
    factories.GOOD,
    {"key": "scale", "kind": "scale", "text": "How well?", "options": FIVE},
    {"key": "one", "kind": "one", "text": "Which?", "options": FIVE},
    {"key": "many", "kind": "many", "text": "Which ones?", "options": FIVE[:2]},
    {"key": "note", "kind": "text", "text": "=Why?"},
)
SUNDAY_NIGHT = datetime(2025, 3, 9, 23, 30, tzinfo=UTC)


@pytest.fixture
def scorecard(workspace):
    return factories.make_scorecard(workspace, *QUESTIONS)


@pytest.fixture
def turns(send):
    send(*(span for n in range(25) for span in chat(f"Chat {n}", trace=n + 1)))
    return list(Turn.objects.order_by("trace_id"))


@pytest.fixture
def rate(workspace, scorecard, turns):
    people = [User.objects.create(email=f"{name}@example.com") for name in "abcd"]

    def rate(turn, person, answers, **fields):
        fields["turn"] = None if turn is None else turns[turn]
        return factories.make_rating(workspace, scorecard, people[person], answers, **fields)

    return rate


@pytest.fixture
def results(api, scorecard):
    return lambda **query: api.get(f"/scorecards/{scorecard.id}/results", **query)


@pytest.fixture
def page(pages, workspace, scorecard):
    def page(name="scorecard", **query):
        return pages.get(reverse(f"feedback:{name}", args=[workspace.slug, scorecard.id]), query)

    return page


def test_the_answer_is_the_unit_and_a_reviewers_last_word_counts(rate, results):
    rate(0, 0, {"good": False})
    for person, good in enumerate([True, True, True, False]):
        rate(0, person, {"good": good})
    rate(1, 0, {"good": False, "many": []})
    rate(2, 0, {"good": True}, state="open")
    found = results()
    expected = {"value": 0.375, "interval": list(score_interval({0.75: 1, 0: 1}))}
    assert (found["answers"], found["ratings"], found["ratedTwice"]) == (2, 5, 1)
    assert found["score"] == expected | {"answers": 2}
    good, scale, _, many, _ = found["questions"]
    assert good["overall"]["shares"][0] == expected | {"label": "Yes"}
    assert (good["agreement"][0]["alpha"], good["disagreements"]) == (None, 1)
    assert "1 of the 10 needed" in good["agreement"][0]["reading"]
    assert scale["overall"] == {"answers": 0, "shares": [], "score": None}
    assert [each["value"] for each in many["overall"]["shares"]] == [0, 0]


def test_each_kind_has_its_own_level_of_agreement(rate, results, page):
    for turn, unit in enumerate(PUBLISHED):
        for person, value in enumerate(unit):
            ticks = [0] * (turn % 2) + [1] * (person == 1)
            rate(turn, person, {"good": True, "scale": value - 1, "one": value - 1, "many": ticks})
    good, scale, one, many, _ = (each["agreement"] for each in results()["questions"])
    assert (scale[0]["alpha"], one[0]["alpha"]) == pytest.approx((0.815, 0.743), abs=5e-4)
    assert "Every rating is the same" in good[0]["reading"]
    assert [(each["choice"], each["reading"]) for each in many] == [
        ("Awful", "Reviewers agree well."),
        ("Poor", "Reviewers agree no more than they would by chance."),
    ]
    assert all(each in page().text for each in ("α 0.82", "tentative", "Read 3 disagreements"))


def test_groups_and_filters(rate, results, page, pages, workspace, scorecard, turns):
    queue = Queue.objects.create(workspace=workspace, name="Daily", scorecard=scorecard)
    rate(0, 0, {"good": True}, skill_version="refunds 10", queue=queue)
    rate(1, 0, {"good": False}, skill_version="refunds 9", answered_at=SUNDAY_NIGHT)
    workflow = Label.objects.create(
        workspace=workspace, session=turns[1].session, kind="workflow", ref=new_id(), name="Returns"
    )
    good = results()["questions"][0]
    by_version = [(each["skillVersion"], each["score"]["value"]) for each in good["bySkillVersion"]]
    assert by_version == [("refunds 9", 0), ("refunds 10", 1)]
    assert good["byWeek"][0]["week"] == results()["byWeek"][0]["week"] == "2025-03-03"
    pages.cookies["evals_zone"] = "Asia/Tokyo"
    assert page(tab="week").context["results"].by_week[0][0] == date(2025, 3, 10)
    assert "refunds 9</th>" in page(tab="skill_version").text
    for query, score in [
        ({"queue": queue.id, "queueId": queue.id}, 1),
        ({"period": "7d"}, 1),
        ({"from": "2025-04-01"}, 1),
        ({"to": "2025-04-01"}, 0),
        ({"workflow": "returns"}, 0),
        ({"workflow": workflow.ref}, 0),
    ]:
        assert results(**query)["score"]["value"] == score, query
        assert page(**query).context["results"].score.value == score, query
    assert results(skillVersion="refunds 9")["answers"] == 1
    assert "No ratings match" in page(skill_version="refunds 8").text
    for query in ({"queue": "x", "queueId": "x"}, {"period": "ever"}, {"from": "soon"}):
        results(status=400, **query)
        assert page(**query).status_code == 400


def test_an_edited_question_is_retired_with_its_ratings(rate, results, page, api, scorecard):
    rate(0, 0, {"good": True, "note": "<b>Fine</b>"})
    edited = [factories.GOOD | {"text": "Is it bad?"}]
    api.write(f"/scorecards/{scorecard.id}", {"questions": edited}, 200, "PATCH")
    found = results()["questions"]
    assert [(each["question"]["text"], each["isRetired"], each["answers"]) for each in found] == [
        ("Is it bad?", False, 0),
        ("Is it good?", True, 1),
        ("=Why?", True, 1),
    ]
    assert found[2]["latestTexts"][0]["text"] == "<b>Fine</b>"
    assert "&lt;b&gt;Fine" in page().text.partition("Retired questions")[2]
    assert "Is it good?" in page(tab="versions").text


def test_disagreements_are_paged_and_linked(rate, page, turns, workspace, models):
    run = factories.make_run(
        factories.make_benchmark(factories.make_dataset(workspace), judge_model="openai:judge")
    )
    for turn in range(22):
        rate(turn, 0, {"good": True})
        rate(turn, 1, {"good": turn == 0, "note": "Wrong sum"})
    for person in (0, 1):
        rate(None, person, {"good": bool(person)}, attempt=run.attempts.first())
    first = page("scorecard_disagreements", question="good")
    rest = page(
        "scorecard_disagreements", question="good", cursor=first.context["page"].next_cursor
    )
    links = [link for each in (first, rest) for link, _ in each.context["rows"]]
    assert [each["title"] for each in links[1:]] == [f"Chat {n}" for n in range(21, 0, -1)]
    assert (str(run.id) in links[0]["url"], turns[21].trace_id.hex in links[1]["url"]) == (
        True,
        True,
    )
    assert "Wrong sum" in first.text
    assert page("scorecard_disagreements", cursor="nonsense").status_code == 400


def test_kept_results_follow_each_rating_and_the_reader(
    rate, results, page, workspace, scorecard, monkeypatch
):
    def seen():
        found = results()
        differing = page("scorecard_disagreements").context["rows"]
        return found["ratings"], found["score"]["value"], len(differing)

    monkeypatch.setattr(keeping, "WORTH_KEEPING_SECONDS", -1)
    rate(0, 0, {"good": True})
    assert seen() == (1, 1, 0)
    second = rate(0, 1, {"good": False})
    assert seen() == (2, 0.5, 1)
    outsider = Api(factories.make_key(factories.make_member(workspace), workspace))
    assert outsider.get(f"/scorecards/{scorecard.id}/results")["ratings"] == 0
    reviewing.submit(rating=second, answers={"good": True})
    assert seen() == (2, 1, 0)
    second.delete()
    assert seen() == (1, 1, 0)


def test_the_export_and_the_api_list_every_rating(rate, page, api, scorecard):
    rate(0, 0, {"good": False})
    rate(0, 0, {"good": True, "scale": 2, "many": [], "note": "=1+1"})
    text = page("export_ratings").getvalue().decode("utf-8-sig")
    rows = sorted(csv.DictReader(io.StringIO(text)), key=lambda row: row["submitted_at"])
    names = ("is_counted", "score", "Is it good?", "How well?", "Which ones?", "'=Why?")
    assert [[row[name] for name in names] for row in rows] == [
        ["False", "0.0", "No", "", "", ""],
        ["True", "0.75", "Yes", "3", "(none)", "'=1+1"],
    ]
    assert AuditEntry.objects.get(action="ratings.exported").subject == "Answers"
    listed = api.walk(f"/scorecards/{scorecard.id}/ratings", limit=1)
    assert {(each["score"], each["isCounted"]) for each in listed} == {(0, False), (0.75, True)}


def test_ratings_of_chats_out_of_reach_stay_hidden(rate, workspace, scorecard):
    rate(0, 0, {"good": True, "note": "Secret"}, skill_version="Secret 1")
    rate(0, 1, {"good": False, "note": "Secret"})
    member = factories.make_member(workspace)
    api, pages = Api(factories.make_key(member, workspace)), factories.signed_in(member)
    assert api.get(f"/scorecards/{scorecard.id}/results")["answers"] == 0
    assert api.get(f"/scorecards/{scorecard.id}/ratings")["items"] == []
    for name in ("scorecard", "scorecard_disagreements", "export_ratings"):
        reply = pages.get(reverse(f"feedback:{name}", args=[workspace.slug, scorecard.id]))
        assert (reply.status_code, b"Secret" in reply.getvalue()) == (200, False)


def test_more_ratings_take_no_more_queries(rate, page, monkeypatch, django_assert_max_num_queries):
    monkeypatch.setattr(keeping, "WORTH_KEEPING_SECONDS", 60)
    rate(0, 0, {"good": True, "note": "Note 0"})
    with CaptureQueriesContext(connection) as with_one:
        page()
    most = len(with_one)
    for turn in range(1, 25):
        rate(turn, turn % 4, {"good": True, "note": f"Note {turn}"})
    with django_assert_max_num_queries(most):
        assert "Note 24" in page().text


def test_a_key_that_reaches_no_workspace_has_no_results_and_no_usage(workspace):
    scorecard, member = make_scorecard(workspace), make_member(workspace, "analyst")
    Scorecard.objects.update(workspace=None)
    member.role.capabilities.append(Capability.READ_TRACES)
    member.role.save()
    api = Api(make_key(member, workspace, [Capability.READ]))
    member.workspaces.clear()
    assert api.get(f"/scorecards/{scorecard.id}/results")["answers"] == 0
    assert api.get("/workflows/usage", workspaceScope='{"kind":"all"}')["totalChats"] == 0
