import json
import re
from uuid import uuid4

import pytest
import zstandard
from django.db import connection

from apps.accounts.models import AuditEntry
from apps.datasets.models import Dataset
from apps.datasets.services import save_version
from apps.traces import removal, rollups
from apps.traces.masking import Masker
from apps.traces.models import Body, Label, Policy, Rollup, Session, Source
from tests.support import factories
from tests.support.otlp import AN_HOUR_AGO, chat, span, usage

KEY = "sk-proj-" + "A1b2C3d4" * 5
OLD = AN_HOUR_AGO - 40 * 86_400


def everything_stored():
    with connection.cursor() as cursor:
        text = ""
        for table in connection.introspection.table_names():
            cursor.execute(f"SELECT string_agg(t::text, ' ') FROM {table} t")
            text += cursor.fetchone()[0] or ""
    return text + "".join(zstandard.decompress(body.data).decode() for body in Body.objects.all())


@pytest.fixture
def set_policy(pages, workspace):
    return lambda **values: pages.post(f"/w/{workspace.slug}/settings/tracing/", values)


def test_secret_keys_are_masked_by_default(send, only, api):
    said = json.dumps(
        [{"role": "user", "content": f"Mine is:\n{KEY} for a task-1234567890-abcdefghij-x"}]
    )
    failed = {"code": 2, "message": f"Bad key {api.key}"}
    send(
        *chat(said),
        span(3, {"headers": {"auth": [KEY]}}, parent=1, name=KEY, status=failed),
        resource={"k": KEY},
    )
    assert not any(
        secret[12:].lower() in everything_stored().lower() for secret in (KEY, api.key[10:])
    )
    assert only()["turns"][0]["input"].endswith("] for a task-1234567890-abcdefghij-x")


def test_emails_cards_and_patterns_are_masked_on_request(send, sessions, set_policy):
    text = "Ann\nann.lee@example.com paid with 4111 1111 1111 1111 for 4111111111111112, ACCT-2024"
    send(*chat(text, session="before"))
    assert "not a regular expression" in set_policy(patterns="(").text
    set_policy(mask_emails="on", mask_cards="on", patterns=r"ACCT-\d+" + "\n" + "2024-08")
    said = json.dumps([{"role": "user", "content": text}])
    for trace, user in ((2, "a@example.com"), (3, "b@example.com")):
        send(*chat(said, trace=trace, user_id=user, model="gpt-4o-2024-08-06"))
    masked = [each for each in sessions() if each["userId"]]
    assert len({each["userId"] for each in masked}) == 2
    assert masked[0]["costUsd"] == 0.00035
    assert re.fullmatch(
        r"Ann \[email:\w+] paid with \[card:\w+] for 4111111111111112, \[masked:\w+]",
        masked[0]["title"],
    )
    assert sessions(query="before")[0]["title"] == " ".join(text.split())


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        (r"Card:\n4111111111111111", r"Card:\n[card]"),
        ("2024 4111 1111 1111 1111", "2024 [card]"),
        ("4111\xa01111\xa01111\xa01111", "[card]"),
        ("?email=jane%40example.com", "?email=[email]"),
        (f"key%3D{KEY}", "key%3D[secret]"),
        ("/help/sk-hynix-memory-chip-prices-2024", "/help/sk-hynix-memory-chip-prices-2024"),
    ],
)
def test_masking_reads_text_as_programs_log_it(text, masked):
    masker = Masker(Policy(mask_emails=True, mask_cards=True))
    assert re.sub(r":[a-p]{12}]", "]", masker.mask_text(text)) == masked


def test_retention_removes_only_old_real_work_that_nobody_marked(send, api, workspace, set_policy):
    for trace, name in enumerate(("old", "rated", "queued", "of a run", "still going"), 1):
        send(*chat(f"About {name}", trace=trace, session=name, at=OLD))
    send(*chat(trace=9, session="still going"))
    Session.objects.filter(external_id="of a run").update(source=Source.RUN)
    for name, kind in (("rated", "feedback"), ("queued", "review"), ("old", "workflow")):
        Label.objects.create(
            workspace=workspace,
            session=Session.objects.get(external_id=name),
            kind=kind,
            ref=uuid4(),
        )
    removal.remove_expired()
    assert "removes 1 session" in set_policy(retention_days=30).text
    removal.remove_expired()
    assert Session.objects.count() == 5
    set_policy(retention_days=30, confirmed=30)
    removal.remove_expired()
    assert "About old" not in everything_stored()
    assert (Session.objects.count(), Label.objects.count()) == (4, 2)
    assert sum(each["requests"] for each in api.get("/analytics/series")["items"]) == 5


def test_a_very_long_session_is_removed_whole(send):
    send(*(span(1, usage() | {"session.id": "s"}, trace=n) for n in range(1, 601)))
    assert list(removal.remove_sessions(Session.objects.all()))[-1] == 1
    rollups.merge()
    assert (Body.objects.count(), Rollup.objects.count()) == (0, 0)


def test_a_turn_becomes_a_task_with_its_conversation_and_a_link_back(send, api, pages, workspace):
    nested = {"order": {"id": 7, "items": ["a", {"b": None}]}}
    found = {
        "openinference.span.kind": "RETRIEVER",
        "retrieval.documents.0.document.content": "Policy",
    }
    send(
        *chat("First", "One", session="s"),
        *chat(json.dumps(nested), "Two", trace=2, session="s", at=AN_HOUR_AGO + 9),
    )
    send(span(3, found, trace=2, parent=1, at=AN_HOUR_AGO + 9))
    session = Session.objects.get()
    url = f"/w/{workspace.slug}/datasets/from-traces/?session={session.id}"
    pages.post(url, {"name": "Chats", "turns": "last", "keep_answers": "on"})
    dataset = Dataset.objects.get()
    (task,) = api.walk(f"/datasets/{dataset.id}/items")
    assert (json.loads(task["prompt"]), task["golden"], task["context"]) == (
        nested,
        "Two",
        {"knowledge": ["Policy"]},
    )
    assert [each["content"] for each in task["messages"][:-1]] == ["First", "One"]
    link = re.search(
        r'href="([^"]+)">a real chat',
        pages.get(f"/w/{workspace.slug}/datasets/tasks/{task['id']}/").text,
    )
    assert pages.get(link[1]).context["session"] == session
    path = f"/datasets/{dataset.id}/items/from-traces"
    assert api.write(path, {"sessionIds": [str(session.id)], "everyTurn": True}) == {
        "added": 1,
        "alreadyThere": 1,
        "withoutText": 0,
    }
    api.write(path, {"sessionIds": [str(uuid4())]}, 404)


@pytest.mark.django_db(transaction=True)
def test_erasing_an_end_user_leaves_none_of_their_text(send, api, pages, workspace, models):
    models["echo"] = lambda request: request.prompt
    send(
        *chat("Private words", "Private reply", session="theirs"),
        *chat("Other", trace=2, user_id="other"),
    )
    theirs = Session.objects.get(external_id="theirs")
    dataset = factories.make_dataset(workspace, criteria=[factories.JUDGE])
    api.write(f"/datasets/{dataset.id}/items/from-traces", {"sessionIds": [str(theirs.id)]})
    save_version(dataset=dataset, author=None)
    run = factories.evaluate(dataset, "echo", judge_model="openai:judge")
    send(*chat(trace=3, session="theirs", user_id="user-4711"))

    url = f"/w/{workspace.slug}/settings/tracing/erase/"
    assert "1 session, and 1 task" in pages.post(url, {"user_id": "user-4711"}).text
    pages.post(url, {"user_id": "user-4711", "confirmed": "yes"})
    assert (
        factories.finish_operations().summary == "Erased 1 session. Kept 1 task copied from them."
    )
    assert "Private words" in pages.post(url, {"user_id": "user-4711"}).text
    pages.post(url, {"user_id": "user-4711", "confirmed": "yes", "blank": "on"})
    factories.finish_operations()

    stored = everything_stored().lower()
    assert ("private" in stored, "user-4711" in stored, "other" in stored) == (False, False, True)
    assert AuditEntry.objects.filter(action="tasks.blanked").count() == 1
    assert api.get(f"/runs/{run.id}/status")["values"][0]["passed"] == 4
