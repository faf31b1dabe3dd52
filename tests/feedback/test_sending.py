"""Feedback from a team's own application."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from uuid import UUID, uuid4

import pytest
from django.db import connection
from django.utils import timezone

from apps.accounts.models import AuditEntry
from apps.accounts.services import create_workspace
from apps.feedback.expiry import remove_expired_feedback
from apps.feedback.giving import place_waiting
from apps.feedback.models import Feedback
from apps.traces import removal
from apps.traces.models import Label, Policy, Session, Turn
from tests.support import factories
from tests.support.api import Api
from tests.support.otlp import AN_HOUR_AGO, Sender, chat


def tell(api, trace=1, status=None, **body):
    body = {"traceId": f"{trace:032x}", **body}
    reply = Api(api.key).client.post("/api/v1/feedback", body, "application/json")
    assert reply.status_code in ([status] if status else [200, 201]), reply.content
    return reply.json() | {"status": reply.status_code}


def said(api, *names, **query):
    return [tuple(each[name] for name in names) for each in api.walk("/feedback", **query)]


def labels():
    return sorted((each.turn.trace_id.int, each.value) for each in Label.objects.all())


def test_feedback_waits_for_its_trace(api, send):
    trace = 0xABCDEF
    tell(api, status=201, traceId=str(UUID(int=trace)).upper(), userId=7, positive=False)
    assert said(api, "traceId", "userId", "isWaiting") == [(f"{trace:032x}", "7", True)]
    send(*chat("Disliked", trace=trace), *chat(trace=2))
    factories.finish_turns()
    only_no = '[{"field": "feedback", "operator": "eq", "value": "no"}]'
    (session,) = api.walk("/traces/sessions", filters=only_no)
    assert said(api, "sessionId", "isWaiting") == [(session["id"], False)]
    assert labels() == [(trace, "no")]


def test_finishing_takes_one_query_when_nothing_waits(
    api, send, workspace, django_assert_num_queries
):
    send(*chat())
    tell(api, positive=True)
    turn = Turn.objects.get()
    with django_assert_num_queries(1):
        place_waiting(workspace.id, [turn.id])


def test_sending_again_updates_it_and_its_label(api, send):
    first = tell(api, status=201, userId="ann", positive=True, comment="Fine")
    send(*chat())
    again = tell(api, status=200, userId="ann", score=0.2)
    assert (again["id"], again["score"], "comment" in again) == (first["id"], 0.2, False)
    assert said(api, "positive", "score", "comment") == [(True, 0.2, "Fine")]
    for change, value in [
        ({"positive": False}, "no"),
        ({"positive": None}, "low"),
        ({"score": 1}, "high"),
        ({"score": None}, "comment"),
    ]:
        tell(api, status=200, userId="ann", **change)
        assert labels() == [(1, value)]
    tell(api, status=200, userId="ann", comment=None)
    assert (said(api), labels()) == ([], [])


def test_each_user_and_thing_has_its_own(api, send):
    send(*chat())
    for about in ({}, {"userId": "ann"}, {"spanId": "F" * 16}, {"wholeSession": True}):
        tell(api, status=201, score=0, **about)
    assert said(api, "about", "userId", "spanId", limit=3) == [
        ("session", None, None),
        ("call", None, "f" * 16),
        ("turn", "ann", None),
        ("turn", None, None),
    ]
    assert labels() == [(1, "low")]


def test_a_session_has_one_entry_whichever_trace_names_it(api, send):
    tell(api, 1, wholeSession=True, positive=True, comment="Early")
    tell(api, 2, wholeSession=True, positive=False)
    send(*chat(session="s"), *chat(trace=2, session="s"), *chat(trace=3, session="s"))
    factories.finish_turns()
    assert (said(api, "positive", "comment"), labels()) == ([(False, "Early")], [(2, "no")])
    tell(api, 3, status=200, wholeSession=True, positive=True)
    assert (said(api, "positive", "comment"), labels()) == ([(True, "Early")], [(2, "yes")])


def test_sessions_that_a_late_span_joins_keep_one_entry(api, send):
    call, root = chat(trace=2, session="s")
    send(*chat(session="s"), call)
    tell(api, 1, wholeSession=True, positive=True)
    tell(api, 2, status=201, wholeSession=True, positive=False)
    send(root)
    factories.finish_turns()
    assert (said(api, "positive"), labels()) == ([(False,)], [(2, "no")])
    assert Label.objects.get().session == Session.objects.get()


@pytest.mark.django_db(transaction=True)
def test_parallel_requests_and_the_traces_arrival_lose_and_double_nothing(api):
    def in_thread(job):
        try:
            return job()
        finally:
            connection.close()

    def arrive(trace):
        Sender(api.key)(*chat(trace=trace))
        factories.finish_turns()

    parts = [{"positive": False}, {"score": 0.25}, {"comment": "Slow"}]
    with ThreadPoolExecutor(4) as pool:
        for trace in range(1, 6):
            jobs = [lambda t=trace, part=part: tell(api, t, **part)["status"] for part in parts]
            *statuses, _ = pool.map(in_thread, [*jobs, lambda t=trace: arrive(t)])
            assert sorted(statuses) == [200, 200, 201]
    assert (
        said(api, "positive", "score", "comment", "isWaiting") == [(False, 0.25, "Slow", False)] * 5
    )
    assert labels() == [(trace, "no") for trace in range(1, 6)]


def test_bad_input_is_refused_with_its_reason(api):
    for body, words in [
        ({}, "Give a score"),
        ({"comment": "  ", "positive": None}, "Give a score"),
        ({"score": 1.5}, "less than or equal to 1"),
        ({"score": True}, "valid number"),
        ({"positive": "no"}, "valid boolean"),
        ({"comment": "x" * 10_001}, "at most 10000"),
        ({"score": 1, "userId": "x" * 201}, "at most 200"),
        ({"score": 1, "traceId": "0" * 32}, "32 hex digits"),
        ({"score": 1, "traceId": "abc"}, "32 hex digits"),
        ({"score": 1, "spanId": "xyz"}, "16 hex digits"),
        ({"score": 1, "spanId": "1" * 16, "wholeSession": True}, "not both"),
        ({"score": 1, "thumbs": "up"}, "thumbs"),
    ]:
        assert words in str(tell(api, status=400, **body))
    assert said(api) == []


def test_the_endpoint_is_documented(client):
    assert list(client.get("/api/v1/feedback/openapi.json").json()["paths"]) == ["/api/v1/feedback"]


def test_comments_and_user_ids_are_masked_as_spans_are(api, send, workspace):
    Policy.objects.create(workspace=workspace, mask_emails=True)
    send(*chat(user_id="ann@example.com"))
    tell(api, userId="ann@example.com", comment="Write to ann@example.com\0")
    token = Turn.objects.get().user_id
    assert said(api, "userId", "comment") == [(token, f"Write to {token}\ufffd")]
    assert token.startswith("[email:")


def test_the_list_filters(api, send, workspace, owner):
    send(*chat(), *chat(trace=2))
    tell(api, 1, positive=True)
    tell(api, 2, positive=False, comment="Wrong")
    other = create_workspace(organization=workspace.organization, name="Other")
    everywhere = Api(factories.make_key(owner, workspace, all_workspaces=True))
    body = {"traceId": f"{1:032x}", "score": 1, "workspaceId": str(other.id)}
    everywhere.write("/feedback", body)
    session, ref = Turn.objects.get(trace_id=UUID(int=2)).session, uuid4()
    session.labels.create(workspace=workspace, kind="workflow", ref=ref, name="Refunds")
    for query in (
        {"traceId": f"{2:032x}"},
        {"sessionId": session.id},
        {"positive": "false"},
        {"hasComment": "true"},
        {"workflow": "refunds"},
        {"workflow": ref},
    ):
        assert said(everywhere, "comment", **query) == [("Wrong",)], query
    assert len(said(everywhere)) == 2
    assert said(everywhere, "isWaiting", workspaceScope='{"kind": "all"}')[0] == (True,)


def test_a_member_reads_what_is_in_reach_and_their_own(api, send, workspace):
    member = factories.make_member(workspace)
    theirs, email = Api(factories.make_key(member, workspace)), member.user.email
    send(*chat(user_id=email), *chat("Private", trace=2))
    for trace in (1, 2, 3):
        tell(api, trace, comment=f"On {trace}")
    tell(theirs, 2, userId=email, comment="Mine")
    found = said(theirs, "comment", "sessionId")
    assert [(comment, bool(session)) for comment, session in found] == [
        ("Mine", False),
        ("On 1", True),
    ]
    page = factories.signed_in(member).get(f"/w/{workspace.slug}/review/feedback/").text
    assert ("Mine" in page, "Private" in page) == (True, False)


def test_retention_spares_a_session_for_as_long_as_it_has_feedback(api, send, workspace):
    long_ago = AN_HOUR_AGO - 40 * 86400
    send(*chat("Liked", at=long_ago), *chat("Ignored", trace=2, at=long_ago))
    tell(api, positive=True)
    Policy.objects.create(workspace=workspace, retention_days=30)
    removal.remove_expired()
    assert [each.title for each in Session.objects.all()] == ["Liked"]
    tell(api, positive=None)
    removal.remove_expired()
    assert not Session.objects.exists()


def test_feedback_whose_trace_never_came_expires_with_retention(api, send, workspace):
    for trace, comment in enumerate(("Never came", "Placed", "Just came", "Recent"), 1):
        tell(api, trace, comment=comment)
    send(*chat(trace=2))
    factories.finish_turns()
    send(*chat(trace=3))
    Feedback.objects.exclude(comment="Recent").update(updated_at=timezone.now() - timedelta(31))
    remove_expired_feedback()
    assert Feedback.objects.count() == 4

    Policy.objects.create(workspace=workspace, retention_days=30)
    remove_expired_feedback()
    assert {each.comment for each in Feedback.objects.all()} == {"Placed", "Just came", "Recent"}
    assert AuditEntry.objects.get(action="feedback.expired").after == {"feedback": 1}


def test_erasing_an_end_user_removes_their_feedback(api, send, pages, workspace):
    tell(api, 1, comment="Not placed yet")
    send(*chat(user_id="ann"), *chat(trace=2, user_id="bob"))
    for trace in (1, 2, 3):
        tell(api, trace, userId="ann", positive=False)
    tell(api, 2, userId="bob", positive=True)
    pages.post(f"/w/{workspace.slug}/settings/tracing/erase/", {"user_id": "ann", "confirmed": "1"})
    assert (
        factories.finish_operations().summary == "Erased 1 session. Removed 3 pieces of feedback."
    )
    assert (Feedback.objects.get().user_id, labels()) == ("bob", [(2, "yes")])
