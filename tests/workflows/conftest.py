from datetime import timedelta
from itertools import count

import pytest

from apps.accounts.actors import actor_for
from apps.traces.models import Label, Session
from apps.workflows import embedder, worker
from tests.support import otlp
from tests.support.factories import finish_turns
from tests.workflows.real_model import require_model


@pytest.fixture(scope="session")
def model():
    require_model()
    yield
    embedder.host.unload()


class Desk:
    """A workspace's chats, by the session ids that their sender gave them."""

    def __init__(self, api, send):
        self.api, self.send, self.traces = api, send, count(1)

    def workflow(self, name, *examples, **rest):
        return self.api.write("/workflows", {"name": name, "examples": examples, **rest})["id"]

    def chat(self, session, *said, **about):
        for text in said:
            trace = next(self.traces)
            at = otlp.AN_HOUR_AGO + 5 * trace
            self.send(*otlp.chat(text, trace=trace, session=session, at=at, **about))
        finish_turns()

    def id(self, session):
        return str(Session.objects.get(external_id=session).id)

    def decide(self, workflow, *sessions, belongs=True, status=200):
        body = {"sessionIds": [self.id(each) for each in sessions], "belongs": belongs}
        return self.api.write(f"/workflows/{workflow}/decisions", body, status)

    def labels(self, session):
        found = Label.objects.filter(session__external_id=session, kind="workflow").order_by("id")
        return [f"{each.name}: {each.value}".removesuffix(": ") for each in found]

    def work(self):
        """What a worker's ticks would do."""
        for _ in range(20):
            embedder.check_model()
            worker.file_chats()
            status = self.api.get("/workflows/filing")
            if not status["waiting"] and (not status["walk"] or status["walk"]["isStopped"]):
                return status
        raise AssertionError(status)


@pytest.fixture
def desk(api, send, monkeypatch):
    monkeypatch.setattr(worker, "SETTLED_AFTER", timedelta())
    return Desk(api, send)


@pytest.fixture
def actor(owner):
    return actor_for(owner)
