"""From a reviewer's submit to the next answer, in a queue of 100,000."""

import json
import re
import statistics

from bench.measuring import fresh_server, print_table, signed_in, timed
from tests.support.live import EMAIL
from tests.support.otlp import chat, request

ANSWERS = 100_000
SUBMITS = 200
SCORECARD = {"name": "Answers", "questions": [{"kind": "yes_no", "text": "Is it right?"}]}


def fill(server, browser, home):
    for start in range(1, ANSWERS, 2000):
        numbers = range(start, start + 2000)
        spans = [s for n in numbers for s in chat(f"Question {n}", f"Answer {n} " * 40, trace=n)]
        sent = server.http.post(
            f"{server.origin}/v1/traces", json=request(spans), headers={"X-API-Key": server.key}
        )
        sent.raise_for_status()
    scorecard = server.evals("scorecards", "create", "--file", "-", stdin=json.dumps(SCORECARD))
    setup = ("--name", "All", "--scorecard", scorecard["id"], "--reviewer", EMAIL)
    queue = server.evals("queues", "create", *setup)["id"]
    browser.post(f"{home}traces/views/", {"name": "All"})
    seconds, added = timed(lambda: server.evals("queues", "add", queue, "--view", "All"))
    assert added["added"] == ANSWERS
    return queue, scorecard["questions"][0]["key"], seconds


def submits(server, browser, url, key):
    headers = {"HX-Request": "true", "HX-Target": "rating"}
    for _ in range(SUBMITS):
        seconds, reply = timed(lambda url=url: browser.post(url, {key: "True"}, headers=headers))
        assert re.search(r"Question \d+", reply.text)
        url = server.origin + reply.headers["HX-Push-Url"]
        yield seconds * 1000


def measure(with_peers):
    with fresh_server() as server:
        browser, home = signed_in(server)
        queue, key, filling = fill(server, browser, home)
        rows = []
        for name in ("New", "Nine tenths rated"):
            url = browser.post(f"{home}review/queues/{queue}/start/").url
            times = list(submits(server, browser, url, key))
            p95 = statistics.quantiles(times, n=20)[-1]
            rows.append([name, f"{statistics.median(times):.0f} ms", f"{p95:.0f} ms"])
            server.sql(OTHERS_RATE, ANSWERS * 9 // 10)
    print(f"Filling the queue took {filling:.1f} s.\n")
    print_table(["Queue of 100,000", "Median", "95th percentile"], rows)


OTHERS_RATE = """
    WITH done AS (UPDATE feedback_item SET taken = 1, rated = 1 WHERE id IN (
        SELECT id FROM feedback_item WHERE taken = 0 ORDER BY id LIMIT %s) RETURNING *)
    INSERT INTO feedback_rating (id, created_at, touched_at, answered_at, submitted_at,
        workspace_id, scorecard_id, version_id, reviewer_id, queue_id, item_id, turn_id, state,
        answers, score, is_revised, is_random, skill_version)
    SELECT gen_random_uuid(), now(), now(), now(), now(), workspace_id, scorecard_id, version_id,
        reviewer_id, done.queue_id, done.id, done.turn_id, state, answers, score, false, true, ''
    FROM done, (SELECT * FROM feedback_rating WHERE state = 'submitted' LIMIT 1) like_this"""
