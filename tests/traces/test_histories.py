import pytest

from apps.traces import conversation
from apps.traces.models import Turn
from tests.support.otlp import AN_HOUR_AGO, chat


@pytest.mark.parametrize("count", [4, 12])
def test_turns_read_together_share_the_reading_of_their_histories(
    send, count, monkeypatch, django_assert_num_queries
):
    monkeypatch.setattr(conversation, "MOST_EARLIER_TURNS", 2)
    for n in range(count):
        at = AN_HOUR_AGO + n * 10
        send(*chat(f"Q{n}", f"A{n}", trace=n + 1, session="long", at=at))
    send(*chat("Other", "Chat", trace=99, session="other", at=AN_HOUR_AGO - 10))
    _, *later = conversation.exchanges(list(Turn.objects.order_by("started_at"))[1:])

    with django_assert_num_queries(4):
        said = [[each["content"] for each in one.earlier_messages()] for one in later]

    assert said[:3] == [["Q0", "A0"], ["Q0", "A0", "Q1", "A1"], ["Q1", "A1", "Q2", "A2"]]
