"""Feedback on the dashboard."""

import csv
import io

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from apps.accounts.models import AuditEntry
from apps.datasets.services import save_version
from apps.feedback.models import Feedback, Judgement
from apps.feedback.panels import MOST_SHOWN
from apps.runs.models import Attempt, Overrule
from apps.traces.models import Session, Turn
from tests.feedback.test_sending import labels, said, tell
from tests.support import factories
from tests.support.otlp import chat

TURN = f"{1:032x}"


def panels(workspace, *keys):
    url = reverse("feedback:on_session", args=[workspace.slug, Session.objects.get().id])
    return url + "?" + "&".join(f"on={key}" for key in keys)


@pytest.mark.parametrize(
    ("key", "about"), [("session", "session"), (TURN, "turn"), (f"{TURN}-{2:016x}", "call")]
)
def test_a_reader_gives_changes_and_removes_their_own(api, send, workspace, key, about):
    member = factories.make_member(workspace, "custom")
    send(*chat(user_id=member.user.email))
    reader, url = factories.signed_in(member), panels(workspace, key)
    assert "✓ Yes" in reader.post(url, {"positive": "true", "score": "", "comment": ""}).text
    page = reader.post(url, {"score": "0", "comment": "<b>Bold</b>"}).text
    assert ("&lt;b&gt;Bold" in page, "<b>" in page, 'value="0.0"' in page) == (True, False, True)
    assert said(api, "about", "userId", "positive", "score") == [
        (about, member.user.email, True, 0)
    ]
    page = reader.post(url, {"score": "7", "comment": "Kept as typed"}).text
    assert ("from 0 to 1." in page, "Kept as typed" in page) == (True, True)
    reader.post(url, {"positive": ""})
    assert labels() == [(1, "low")]
    for _ in range(2):
        assert reader.post(url, {"remove": "yes"}).status_code == 200
    assert (said(api), labels()) == ([], [])


def test_an_application_never_overwrites_a_members_feedback(api, send, pages, workspace, owner):
    send(*chat())
    pages.post(panels(workspace, TURN), {"positive": "true"})
    tell(api, status=201, userId=owner.user.email, positive=False)
    assert labels() == [(1, "no"), (1, "yes")]
    pages.post(panels(workspace, TURN), {"remove": "yes"})
    assert said(api, "positive", "authorId") == [(False, None)]


def test_pages_take_no_more_queries_for_more_turns(api, send, pages, workspace, owner):
    scorecard, counts = factories.make_scorecard(workspace), []
    for traces in ([1], [2, 3, 4]):
        for trace in traces:
            send(*chat(trace=trace, session="s"))
            tell(api, trace, comment=f"About {trace}")
            turn = Turn.objects.latest("id")
            factories.make_rating(workspace, scorecard, owner.user, {"good": False}, turn=turn)
        url = panels(workspace, "session", *(each.trace_id.hex for each in Turn.objects.all()))
        with CaptureQueriesContext(connection) as queries:
            page = pages.get(url).text
            listed = pages.get(reverse("feedback:list", args=[workspace.slug])).text
        counts.append(len(queries))
    assert counts[0] == counts[1]
    for words in ("About ", "Rate with", '<dt>Is it good?</dt><dd class="raw">No'):
        assert page.count(words) == 4
    assert "About 4" in listed


def test_a_crowd_does_not_hide_the_readers_own(send, pages, workspace):
    send(*chat())
    pages.post(panels(workspace, TURN), {"comment": "Mine"})
    turn = Turn.objects.get()
    Feedback.objects.bulk_create(
        Feedback(workspace=workspace, about="turn", turn=turn, user_id=n, comment="Theirs")
        for n in range(40)
    )
    page = pages.get(panels(workspace, TURN)).text
    assert (page.count("Theirs"), "Mine</textarea>" in page) == (MOST_SHOWN - 1, True)
    assert "More feedback" in page


def test_the_feedback_page_filters_and_exports(api, send, pages, workspace):
    url = reverse("feedback:list", args=[workspace.slug])
    assert "/api/v1/feedback" in pages.get(url).text
    send(*chat("Where is it?"))
    tell(api, 1, positive=False, comment="=1+1", spanId=f"{2:016x}")
    tell(api, 2, positive=True)
    assert "Waiting for its trace" in pages.get(url, {"positive": "yes"}).text
    reply = pages.get(url, {"positive": "no", "hasComment": "yes"})
    ((entry, title),) = reply.context["rows"]
    assert (title, pages.get(entry.path).context["call"].span_id) == ("Where is it?", 2)
    assert "No feedback matches" in pages.get(url, {"workflow": "Refunds"}).text
    assert pages.get(url, {"sessionId": "nonsense"}).status_code == 400
    exported = pages.get(f"{url}export/", {"positive": "no"}).getvalue().decode("utf-8-sig")
    (row,) = csv.DictReader(io.StringIO(exported))
    assert (row["about"], row["trace_id"], row["comment"]) == ("call", TURN, "'=1+1")
    assert AuditEntry.objects.get(action="feedback.exported").after == {"positive": False}


@pytest.mark.django_db(transaction=True)
def test_what_was_said_of_an_attempt_is_blanked_with_its_task(
    api, send, pages, workspace, owner, models
):
    send(*chat("What is 1 + 1?", user_id="ann"))
    dataset = factories.make_dataset(workspace, factories.sums(1), [factories.JUDGE])
    body = {"sessionIds": [str(Session.objects.get().id)]}
    api.write(f"/datasets/{dataset.id}/items/from-traces", body)
    save_version(dataset=dataset, author=None)
    run = factories.evaluate(dataset, judge_model="openai:judge")
    scorecard = factories.make_scorecard(
        workspace, factories.GOOD, {"key": "why", "kind": "text", "text": "Why?"}
    )
    ratings = []
    for attempt in Attempt.objects.order_by("task_number"):
        url = reverse("feedback:on_attempt", args=[workspace.slug, run.id, attempt.task_number, 0])
        pages.post(url, {"positive": "true", "comment": "Quoted"})
        answers = {"good": True, "why": "Quoted"}
        ratings.append(
            factories.make_rating(
                workspace, scorecard, owner.user, answers, attempt=attempt, draft=answers
            )
        )
        Judgement.objects.create(attempt=attempt, reason="Quoted")
        path = f"/runs/{run.id}/grades/{attempt.grades.get().id}/overrule"
        api.write(path, {"passed": False, "reason": "Quoted"}, 200, "PUT")
    assert f'name="attempt" value="{attempt.id}"' in pages.get(url).text

    erase = f"/w/{workspace.slug}/settings/tracing/erase/"
    pages.post(erase, {"user_id": "ann", "confirmed": "yes", "blank": "on"})
    factories.finish_operations()
    assert said(api, "runId", "comment") == [(str(run.id), "[erased]"), (str(run.id), "Quoted")]
    for model in (Judgement, Overrule):
        assert {each.reason for each in model.objects.all()} == {"Quoted", "[erased]"}
    for rating in ratings:
        rating.refresh_from_db()
    assert [(each.answers, each.draft) for each in ratings] == [
        (answers, answers),
        ({"good": True, "why": "[erased]"}, None),
    ]
