import errno
import io
import json
import logging
from uuid import uuid4

import pytest
from django.test import Client
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from apps.core.models import Worker
from tests.support.factories import make_benchmark, make_dataset, make_key, make_member, make_run
from tests.support.otlp import chat


@pytest.fixture
def log(caplog):
    """The lines that a server with `EVALS_LOG_LEVEL=info` would write."""
    caplog.set_level(logging.INFO, "evals")
    handler = next(each for each in logging.getLogger().handlers if each.name == "stderr")
    earlier = handler.setStream(written := io.StringIO())
    yield lambda: [json.loads(line) for line in written.getvalue().splitlines()]
    handler.setStream(earlier)


def metrics(key):
    reply = Client().get("/metrics", headers={"Authorization": f"Bearer {key}"})
    families = text_string_to_metric_families(reply.text) if reply.status_code == 200 else ()
    return reply.status_code, {
        (sample.name, *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


def test_a_request_is_logged_by_its_id_and_route_but_never_its_address(db, client, log):
    reply = client.get("/invitation/a-secret/?q=private", headers={"X-Request-ID": "from-proxy"})
    (line,) = log()
    assert reply["X-Request-ID"] == line["request_id"] == "from-proxy"
    assert (line["route"], line["status"]) == ("/invitation/<slug:token>/", reply.status_code)
    assert "secret" not in str(line)
    assert "private" not in str(line)
    forged = client.get("/healthz", headers={"X-Request-ID": 'a" "b'})
    assert forged["X-Request-ID"].isalnum()


@pytest.mark.parametrize(
    ("error", "status"), [(KeyError("lost"), 500), (OSError(errno.ENOSPC, "No space"), 507)]
)
def test_a_fault_can_be_found_in_the_log(pages, workspace, log, monkeypatch, error, status):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr("apps.traces.selectors.session_page", fail)
    pages.raise_request_exception = False
    reply = pages.get(f"/w/{workspace.slug}/traces/")
    fault, ending = log()
    assert fault["request_id"] == ending["request_id"] == reply["X-Request-ID"]
    assert type(error).__name__ in fault["traceback"]
    assert reply.status_code == ending["status"] == status
    assert (reply["X-Request-ID"] if status == 500 else "disk is full") in reply.text


def test_metrics_count_requests_spans_and_waiting_work(api, send, workspace, models, pages):
    _, before = metrics(api.key)
    send(*chat())
    run = make_run(make_benchmark(make_dataset(workspace), "right"))
    _, after = metrics(api.key)
    for name, rise in {
        ("evals_spans_total", "stored"): 2,
        ("evals_request_seconds_count", "otlp", "200"): 1,
        ("evals_backlog", "turns"): 1,
        ("evals_backlog", "attempts"): run.total,
    }.items():
        assert after[name] - before.get(name, 0) == rise, name
    assert after["evals_workers",] == 0
    assert after["evals_disk_free_bytes",] > 0
    page = pages.get(f"/w/{workspace.slug}/settings/status/").text
    assert f'under way</th><td class="number">{run.total}<' in page


def test_only_the_deployments_administrators_read_metrics(workspace):
    assert metrics(make_key(make_member(workspace, "admin"), workspace))[0] == 403


def test_pages_say_when_no_worker_is_alive(pages, workspace):
    def news():
        home = f"/w/{workspace.slug}/"
        polled = pages.get(home, headers={"HX-Request": "true", "X-Polling": "1"})
        return 'role="status" hidden>No worker' in pages.get(home).text, polled["X-Has-Worker"]

    assert news() == (False, "0")
    Worker.objects.create(id=uuid4(), host="here", seen_at=timezone.now())
    assert news() == (True, "1")
