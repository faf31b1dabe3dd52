import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from io import BytesIO

import pytest

from evals_site.client.connection import Server
from evals_site.client.main import run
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


@pytest.mark.parametrize(
    ("command", "given"),
    [(["monitors", "try"], "{}"), (["criteria", "try", "--dataset", "0" * 32], "[{}]")],
)
def test_a_paid_trial_is_not_sent_twice(models, monkeypatch, tmp_path, command, given):
    monkeypatch.setenv("CONTEXT_APP_ORIGIN", models.url)
    monkeypatch.setenv("CONTEXT_API_KEY", "key")
    models[""] = Reply("Down", 503)
    (file := tmp_path / "given.json").write_text(given)
    assert (run(["evals", *command, "--file", str(file)]), len(models.requests)) == (2, 1)


def test_a_download_that_is_cut_short_is_fetched_again(monkeypatch):
    bodies = [b"who", b"whole"]

    class Files(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", "5")
            self.end_headers()
            self.wfile.write(bodies.pop(0))

    monkeypatch.setattr("evals_site.client.connection.time.sleep", lambda _: None)
    with HTTPServer(("127.0.0.1", 0), Files) as files:
        threading.Thread(target=files.serve_forever, args=[0.01]).start()
        origin = f"http://127.0.0.1:{files.server_port}"
        try:
            server = Server({"CONTEXT_APP_ORIGIN": origin, "CONTEXT_API_KEY": "key"})
            server.download("/file", saved := BytesIO())
        finally:
            files.shutdown()
    assert saved.getvalue() == b"whole"
