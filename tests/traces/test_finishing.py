from datetime import timedelta

import pytest
from django.db.models import F

from apps.traces import finishing
from apps.traces.models import Turn, Unfinished
from tests.support.otlp import chat, span


@pytest.fixture
def after(monkeypatch):
    """The trace ids announced once that many more seconds have passed."""
    heard = []
    monkeypatch.setattr(finishing, "_listeners", [lambda _, ids: heard.extend(ids)])

    def wait(seconds):
        heard.clear()
        Unfinished.objects.update(due_at=F("due_at") - timedelta(seconds=seconds))
        finishing.announce_finished()
        return sorted(Turn.objects.get(id=each).trace_id.int for each in heard)

    return wait


def test_a_turn_finishes_2_s_after_its_last_span_or_60_s_with_no_root(send, after):
    send(*chat(trace=1), span(5, trace=2, parent=9))
    assert [after(each) for each in (0, 3, 50, 10, 100)] == [[], [1], [], [2], []]


def test_a_late_span_brings_a_turn_again_and_a_repeated_one_does_not(send, after):
    send(*chat())
    assert after(3) == [1]
    send(*chat())
    assert after(3) == []
    send(span(7, parent=1))
    assert after(3) == [1]
