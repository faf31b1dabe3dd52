"""Discovery and filing on BANKING77, through the real server, worker, model and client."""

import json

import pytest

from tests.support.live import LiveServer, wait_for
from tests.support.public_data import public_file
from tests.workflows import banking
from tests.workflows.real_model import require_model


@pytest.fixture(scope="module")
def chats():
    return banking.messages("test")


@pytest.fixture(scope="module")
def server(tmp_path_factory, chats):
    require_model()
    with LiveServer(tmp_path_factory.mktemp("workflows")) as started:
        started.start()
        started.bootstrap()
        banking.send(started, banking.as_requests(text for text, _ in chats))
        yield started


def sessions(server):
    """In the order that they were sent."""
    found = server.evals("traces", "list", "--all")["items"]
    return sorted(found, key=lambda each: int(each["externalId"]))


def off_topic():
    instructions = json.loads(public_file("llmbar/dataset.json").read_text())
    problems = public_file("gsm8k/test.jsonl").read_text().splitlines()[:100]
    return [each["input"] for each in instructions] + [json.loads(p)["question"] for p in problems]


def test_the_intents_are_discovered_with_no_labels_and_filed_with_ten_examples(server, chats):
    from sklearn.metrics import normalized_mutual_info_score

    intents = [intent for _, intent in chats]
    server.evals("workflows", "discover")
    groups = wait_for(lambda: server.get("/workflows/suggestions"), 120, every=0.5)
    group_of = {chat: each["id"] for each in groups for chat in each["sessionIds"]}
    found = [group_of.get(each["id"], "none") for each in sessions(server)]
    nmi = normalized_mutual_info_score(intents, found)

    # The walk files the past chats, and the queue these new ones. A crash in between loses none.
    banking.create_workflows(server)
    others = off_topic()
    banking.send(server, banking.as_requests(others, first=len(chats)))
    wait_for(lambda: (server.get("/workflows/filing")["walk"] or {"done": 1})["done"], 120)
    server.kill("evals_site.celery")
    wait_for(lambda: server.sql("SELECT 1 FROM traces_unfinished LIMIT 1") == [], 120)
    wait_for(lambda: banking.is_filed(server), 120, every=0.5)

    filed = [[each["name"] for each in chat["workflows"]] for chat in sessions(server)]
    right = sum(names[:1] == [intent] for names, intent in zip(filed, intents, strict=False))
    left = filed[len(chats) :].count([])
    print(f"NMI {nmi:.3f} in {len(groups)} groups; right {right}; off topic and unfiled {left}")
    assert nmi >= 0.78
    assert right >= 0.84 * len(chats)
    assert left >= 0.8 * len(others)


def test_the_client_manages_workflows(server):
    def workflows(*arguments, **options):
        return server.evals("workflows", *arguments, **options)

    made = workflows(
        *("create", "--name", "Cards", "--description", "About cards", "--example", "a", "b"),
        *("--example", "c", "--agent", "clerk", "--skill", "cards"),
    )
    assert (made["examples"], made["agents"], made["skills"]) == (list("abc"), ["clerk"], ["cards"])
    changed = workflows("update", made["id"], "--name", "Plastic", "--agent", "")
    assert (changed["name"], changed["agents"], changed["skills"]) == ("Plastic", [], ["cards"])
    chat = server.get("/traces/sessions", limit=1)["items"][0]["id"]
    assert workflows("file", made["id"], "--session", chat) == {"decided": 1}
    other = workflows("create", "--name", "Other")["id"]
    assert workflows("merge", made["id"], "--into", other)["examples"] == list("abc")
    assert [each["id"] for each in workflows("list", "--archived")] == [made["id"]]
    assert server.get("/traces/sessions", limit=1)["items"][0]["workflows"][0]["name"] == "Other"
    assert other in [each["id"] for each in server.evals("targets", "workflow")]
    assert workflows("archive", other) == workflows("get", other)
    assert workflows("status")["problem"] == ""
