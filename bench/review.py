"""A queue of 100,000: a reviewer's submits, and then the pages that add up its ratings."""

import json
import re
import statistics
from functools import partial

from bench.measuring import fresh_server, page, print_table, print_timings, signed_in, timed
from bench.monitors import JUDGE
from tests.support.live import EMAIL
from tests.support.model_server import ModelServer
from tests.support.otlp import chat, request

ANSWERS = 100_000
SUBMITS = 200
STEPS = [{"label": each} for each in ("Rude", "Cold", "Plain", "Warm", "Kind")]
QUESTIONS = [
    {"kind": "yes_no", "text": "Is it right?"},
    {"kind": "scale", "text": "How is the tone?", "options": STEPS, "required": False},
    {"kind": "text", "text": "Why?", "required": False},
]
SCORECARD = {"name": "Answers", "questions": QUESTIONS}


def send_chats(server):
    for start in range(1, ANSWERS, 2000):
        numbers = range(start, start + 2000)
        spans = [s for n in numbers for s in chat(f"Question {n}", f"Answer {n} " * 40, trace=n)]
        sent = server.http.post(
            f"{server.origin}/v1/traces", json=request(spans), headers={"X-API-Key": server.key}
        )
        sent.raise_for_status()


def fill(server, browser, home):
    scorecard = server.evals("scorecards", "create", "--file", "-", stdin=json.dumps(SCORECARD))
    setup = ("--name", "All", "--scorecard", scorecard["id"], "--reviewer", EMAIL)
    queue = server.evals("queues", "create", *setup)["id"]
    browser.post(f"{home}traces/views/", {"name": "All"})
    seconds, added = timed(lambda: server.evals("queues", "add", queue, "--view", "All"))
    assert added["added"] == ANSWERS
    return queue, scorecard, seconds


def submits(server, browser, url, key):
    headers = {"HX-Request": "true", "HX-Target": "rating"}
    for _ in range(SUBMITS):
        seconds, reply = timed(lambda url=url: browser.post(url, {key: "True"}, headers=headers))
        assert re.search(r"Question \d+", reply.text)
        url = server.origin + reply.headers["HX-Push-Url"]
        yield seconds * 1000


def others_rate(server, scorecard, count):
    server.sql(OTHERS_RATE, count, *(each["key"] for each in scorecard["questions"]))


def tie_judge(server, scorecard):
    """It has judged every answer."""
    post = partial(server.http.post, headers={"X-API-Key": server.key})
    post(
        f"{server.origin}/api/v1/manage/criteria", json={"definitions": [JUDGE]}
    ).raise_for_status()
    question = ("--scorecard", scorecard["id"], "--question", scorecard["questions"][0]["key"])
    tie = server.evals("judges", "tie", JUDGE["name"], *question, "--judge-model", "openai:judge")
    server.sql(JUDGED, tie["fingerprint"])
    return tie["id"]


def pages(browser, home, queue, scorecard, tie):
    card, judge = f"scorecards/{scorecard}/", f"judges/{tie}/"
    paths = {
        "Scorecards": "scorecards/",
        "A scorecard's results": card,
        "The same, by week": f"{card}?tab=week",
        "Reviewers' disagreements": f"{card}disagreements/",
        "A judge's row": f"{judge}row/",
        "A judge": judge,
        "Queues": "queues/",
        "A queue": f"queues/{queue}/",
        "My reviews": "mine/",
        "Feedback": "feedback/",
        "Feedback, bad and with a comment": "feedback/?positive=false&has_comment=true",
    }
    return {name: page(browser, f"{home}review/{path}") for name, path in paths.items()}


def endpoints(server, scorecard):
    card = f"/scorecards/{scorecard}"
    paths = (f"{card}/results", f"{card}/ratings", "/calibrations", "/queues", "/feedback")
    return {f"`GET {each.replace(scorecard, 'ID')}`": partial(server.get, each) for each in paths}


def measure(with_peers):
    with ModelServer() as models, fresh_server(**models.environment()) as server:
        browser, home = signed_in(server)
        send_chats(server)
        queue, scorecard, filling = fill(server, browser, home)
        rows = []
        for name in ("New", "Nine tenths rated"):
            url = browser.post(f"{home}review/queues/{queue}/start/").url
            times = list(submits(server, browser, url, scorecard["questions"][0]["key"]))
            p95 = statistics.quantiles(times, n=20)[-1]
            rows.append([name, f"{statistics.median(times):.0f} ms", f"{p95:.0f} ms"])
            others_rate(server, scorecard, ANSWERS * 9 // 10)
        print(f"Filling the queue took {filling:.1f} s.\n")
        print_table(["Queue of 100,000", "Median", "95th percentile"], rows)
        tie = tie_judge(server, scorecard)
        server.sql(USERS_SAY)
        server.sql("VACUUM ANALYZE")
        reads = pages(browser, home, queue, scorecard["id"], tie)
        print_timings("100,000 rated answers", reads | endpoints(server, scorecard["id"]))


# One answer in ten gets a second opinion, from a reviewer who has since left.
OTHERS_RATE = """
    WITH done AS (UPDATE feedback_item SET taken = 1, rated = 1 WHERE id IN (
        SELECT id FROM feedback_item WHERE taken = 0 ORDER BY id LIMIT %s) RETURNING *)
    INSERT INTO feedback_rating (id, created_at, touched_at, answered_at, submitted_at,
        workspace_id, scorecard_id, version_id, reviewer_id, queue_id, item_id, turn_id, state,
        answers, score, is_revised, is_random, skill_version)
    SELECT gen_random_uuid(), now(), now(), now() - mod(done.id, 90) * interval '1 day',
        clock_timestamp(), workspace_id, scorecard_id, version_id,
        CASE WHEN opinion = 0 THEN reviewer_id END, done.queue_id, done.id, done.turn_id, state,
        jsonb_build_object(%s::text, is_right, %s::text, tone, %s::text, repeat('Because. ', 8)),
        (is_right::int + tone / 4.0) / 2, false, true, 'refunds ' || mod(done.id, 7)
    FROM done, (SELECT * FROM feedback_rating WHERE state = 'submitted'
            AND reviewer_id IS NOT NULL LIMIT 1) like_this,
        generate_series(0, (mod(done.id, 10) = 0)::int) opinion,
        LATERAL (SELECT mod(done.id + opinion, 9) > 0 AS is_right,
            mod(done.id / 10 + opinion, 5) AS tone) said"""
JUDGED = """
    INSERT INTO feedback_judgement (turn_id, fingerprint, name, score, passed, reason)
    SELECT turn_id, %s, 'Polite', passed::int, passed, repeat('Because. ', 20)
    FROM feedback_item, LATERAL (SELECT mod(id, 9) > 0 AND mod(id, 31) > 0 AS passed) said"""
USERS_SAY = """
    INSERT INTO feedback_feedback (id, created_at, updated_at, workspace_id, turn_id, trace_id,
        about, user_id, positive, comment)
    SELECT gen_random_uuid(), clock_timestamp(), now(), workspace_id, id, trace_id, 'turn',
        'user ' || mod(id, 1000), mod(id, 5) > 0, CASE WHEN mod(id, 7) = 0 THEN 'Hm.' ELSE '' END
    FROM traces_turn"""
