"""How fast short chats are filed into 77 workflows, and what filing costs intake."""

import time

from bench.measuring import fresh_server, print_table, timed
from tests.support.live import wait_for
from tests.workflows import banking

WARM_UP = 256


def _wait_until_filed(server, count):
    filed = "SELECT count(DISTINCT session_id) FROM traces_label WHERE kind = 'workflow'"
    wait_for(lambda: server.sql(filed) == [(count,)] and banking.is_filed(server), 600, every=0.25)


def _send(server, texts):
    """Seconds for intake, and the time that it began."""
    requests = banking.as_requests(texts, first=WARM_UP)
    began = time.perf_counter()
    return timed(lambda: banking.send(server, requests))[0], began


def measure(with_peers):
    """No peer files chats, so there is none to compare with."""
    texts = [text for part in ("train", "test") for text, _ in banking.messages(part)]
    first, texts = banking.as_requests(texts[:WARM_UP]), texts[WARM_UP:]
    with fresh_server() as server:
        banking.send(server, first)
        alone, _ = _send(server, texts)
    with fresh_server() as server:
        banking.create_workflows(server)
        banking.send(server, first)
        _wait_until_filed(server, WARM_UP)
        beside, began = _send(server, texts)
        _wait_until_filed(server, WARM_UP + len(texts))
        filing = time.perf_counter() - began
        server.evals("workflows", "create", "--name", "Opening hours")
        again, _ = timed(lambda: wait_for(lambda: banking.is_filed(server), 600, every=0.25))
    rows = {
        "Filed, from the first span sent to the last label": filing,
        "Filed again after a change": again,
        "Taken in, with no workflows": alone,
        "Taken in, while filing": beside,
    }
    print_table(
        [f"{len(texts):,} short chats", "Chats a second"],
        [[name, f"{len(texts) / seconds:,.0f}"] for name, seconds in rows.items()],
    )
