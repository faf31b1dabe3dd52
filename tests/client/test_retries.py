from evals_site.client.connection import Server
from tests.support.model_server import Reply


def test_a_write_is_retried_under_one_idempotency_key(models, monkeypatch):
    pauses, replies = (
        [],
        [Reply("Slow", 429, {"Retry-After": "7"}), Reply("Down", 503), Reply(body={"id": 1})],
    )
    monkeypatch.setattr("evals_site.client.connection.time.sleep", pauses.append)
    models[""] = lambda _: replies.pop(0)
    server = Server({"CONTEXT_APP_ORIGIN": models.url, "CONTEXT_API_KEY": "key"})
    assert server.write("/datasets", name="Sums") == {"id": 1}
    assert (pauses[0], len({each.headers["idempotency-key"] for each in models.requests})) == (7, 1)
