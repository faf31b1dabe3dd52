"""BANKING77 (PolyAI, CC BY 4.0) as workflows and chats on a live server."""

import csv
import json
from collections import defaultdict

from tests.support import otlp
from tests.support.public_data import public_file


def messages(part):
    with public_file(f"banking77/{part}.csv").open(newline="", encoding="utf-8") as file:
        return [(row["text"], row["category"]) for row in csv.DictReader(file)]


def post(server, path, body):
    headers = {"X-API-Key": server.key, "Content-Type": "application/json"}
    reply = server.http.post(server.origin + path, data=body, headers=headers)
    assert reply.ok, reply.text
    return reply.json()


def create_workflows(server):
    """One for each intent, with its first ten training messages."""
    examples = defaultdict(list)
    for text, intent in messages("train"):
        examples[intent].append(text)
    for intent, texts in examples.items():
        body = json.dumps({"name": intent, "examples": texts[:10]})
        post(server, "/api/v1/manage/workflows", body)


def as_requests(texts, first=0):
    """A chat for each text. Its session id is its number."""
    chats = [otlp.chat(text, trace=n + 1, session=str(n)) for n, text in enumerate(texts, first)]
    return [
        json.dumps(otlp.request([span for chat in chats[start : start + 256] for span in chat]))
        for start in range(0, len(chats), 256)
    ]


def send(server, requests):
    for body in requests:
        post(server, "/v1/traces", body)


def is_filed(server):
    status = server.get("/workflows/filing")
    assert not status["problem"]
    return not (status["waiting"] or status["walk"])
