import json
from decimal import Decimal

import pytest
from django.db import transaction
from hypothesis import given
from hypothesis import strategies as st

from apps.traces import rollups
from apps.traces.models import Call, Rollup, Session
from tests.support.factories import finish_operations, make_key
from tests.support.otlp import AN_HOUR_AGO, Sender, span, usage

COUNTS = ("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens", "reasoningTokens")
READ, WRITE, CREATE = (f"cache_{kind}.input_tokens" for kind in ("read", "write", "creation"))
SONNET = "claude-sonnet-4-5"


def langfuse(details):
    return {
        "langfuse.observation.type": "generation",
        "langfuse.observation.model.name": SONNET,
        "langfuse.observation.usage_details": json.dumps(details),
    }


@pytest.mark.parametrize(
    ("attributes", "counts"),
    [
        (usage(130_213, 0, SONNET, **{READ: 128_955, WRITE: 1253}), (130_213, 0, 128_955, 1253, 0)),
        (usage(5, 0, SONNET, **{READ: 128_955, WRITE: 1253}), (130_213, 0, 128_955, 1253, 0)),
        (usage(300, 1, SONNET, **{READ: 40, WRITE: 25}), (300, 1, 40, 25, 0)),
        (usage(300, 1, SONNET, **{READ: 40, CREATE: 25}), (300, 1, 40, 25, 0)),
        (usage(300, 1, SONNET, **{READ: 40, WRITE: 25, CREATE: 25}), (300, 1, 40, 25, 0)),
        (usage(235, 1, SONNET, total_tokens=301, **{READ: 40, WRITE: 25}), (300, 1, 40, 25, 0)),
        (usage("7", "1970", SONNET, reasoning_tokens="956"), (7, 1970, 0, 0, 956)),
        (usage(324, 1364, SONNET, reasoning_tokens=495, total_tokens=2183), (324, 1859, 0, 0, 495)),
        (
            langfuse(
                {
                    "input": 235,
                    "output": 1,
                    "input_cache_read": 40,
                    "cache_creation_input_tokens": 25,
                }
            ),
            (300, 1, 40, 25, 0),
        ),
        (
            langfuse(
                {
                    "input": 260,
                    "input_cached_tokens": 40,
                    "output": 5,
                    "output_reasoning": 4,
                    "total": 309,
                }
            ),
            (300, 9, 40, 0, 4),
        ),
        (
            langfuse(
                {
                    "prompt_tokens": 300,
                    "completion_tokens": 9,
                    "prompt_tokens_details": {"cached_tokens": 40},
                }
            ),
            (300, 9, 40, 0, 0),
        ),
    ],
)
def test_each_token_is_counted_and_priced_once(send, only, attributes, counts):
    send(span(1, attributes))
    given, output, read, written, _ = counts
    millionths = (
        (given - read - written) * 3
        + read * Decimal("0.3")
        + written * Decimal("3.75")
        + output * 15
    )
    assert tuple(only()[name] for name in COUNTS) == counts
    assert Session.objects.get().cost == millionths / 1_000_000


def test_a_wrappers_usage_gives_way_to_the_calls_beneath_it(send, only):
    agent = usage(300, 30, "gpt-4o-mini") | {"gen_ai.operation.name": "invoke_agent"}
    send(span(1, agent))
    assert (only()["inputTokens"], only()["modelCalls"]) == (300, 0)
    send(span(3, usage(100, 10), parent=2), span(4, usage(200, 20), parent=2))
    send(span(2, parent=1))
    session = only()
    assert (session["inputTokens"], session["modelCalls"], session["models"]) == (
        300,
        2,
        ["gpt-4o"],
    )
    assert session["costUsd"] == pytest.approx((300 * 2.5 + 30 * 10) / 1e6)


def test_a_model_call_keeps_its_usage_when_its_tool_calls_another(send, only):
    send(
        span(1, usage(100)),
        span(2, {"gen_ai.tool.name": "ask"}, parent=1),
        span(3, usage(7), parent=2),
    )
    assert (only()["inputTokens"], only()["modelCalls"]) == (107, 2)


def test_of_two_records_of_one_call_the_fuller_counts(send, only):
    send(span(2, usage(1000), parent=1))
    send(span(1, usage(1000, **{READ: 900}) | {"llm.cost.total": 0.5}))
    assert [
        only()[name] for name in ("modelCalls", "inputTokens", "cacheReadTokens", "costUsd")
    ] == [1, 1000, 900, 0.5]


@pytest.mark.parametrize("model", ["text-embedding-3-small", "amazon.nova-pro-v1:0"])
def test_a_model_is_priced_with_no_provider_named(send, only, model):
    send(span(1, usage(model=model)))
    assert only()["costUsd"] > 0


def test_a_deployments_own_price_comes_before_its_models(send, only, pages, workspace):
    set_price(pages, workspace, "my-deployment", 1)
    send(span(1, usage(10**6, 0, "my-deployment") | {"gen_ai.response.model": "gpt-4.1"}))
    assert only()["costUsd"] == 1


def test_a_sessions_user_is_the_earliest_named(send, only):
    for trace, user in ((1, ""), (3, "late"), (2, "early")):
        send(
            span(1, {"session.id": "s", "user.id": user}, trace=trace, at=AN_HOUR_AGO + 10 * trace)
        )
    assert only()["userId"] == "early"


def test_an_unpriced_model_is_named_and_never_free(send, only, pages, workspace):
    send(span(2, usage(model="homemade"), parent=1))
    assert (only()["costUsd"], only()["unpricedCalls"]) == (None, 1)
    send(span(3, usage(4000, 0), parent=1))
    assert (only()["costUsd"], only()["unpricedCalls"]) == (0.01, 1)
    for page in (f"traces/{only()['id']}/", "traces/cost/", "settings/prices/"):
        text = pages.get(f"/w/{workspace.slug}/{page}").text
        assert "homemade" in text
        assert "incomplete" in text or "no price" in text


def set_price(pages, workspace, model, rate):
    reply = pages.post(
        f"/w/{workspace.slug}/settings/prices/", {"model": model, "input": rate, "output": 0}
    )
    assert reply.status_code == 302


def test_a_dated_model_has_its_base_price_unless_it_has_its_own(send, pages, workspace):
    def costs(trace, *models):
        send(*(span(n, usage(10**5, 0, model), trace=trace) for n, model in enumerate(models, 1)))
        calls = Call.objects.filter(turn__trace_id=f"{trace:032x}").order_by("span_id")
        return [float(call.cost * 10) for call in calls]

    dated = ("gpt-4o-2024-08-06", "gpt-4o-2031-01-01", "gpt-4o-2024-05-13", "openai/gpt-4o")
    assert costs(1, *dated) == [2.5, 2.5, 5, 2.5]
    for model, rate in (("GPT-4o", 1), ("own", 2), ("own-20260102", 3)):
        set_price(pages, workspace, model, rate)
    assert costs(2, *dated, "own-20260101", "own-20260102") == [1, 1, 5, 1, 2, 3]


def test_a_service_tier_has_its_own_price_and_keeps_it_through_repricing(send, pages, workspace):
    def costs():
        pages.post(f"/w/{workspace.slug}/settings/prices/", {"reprice": "yes"})
        finish_operations()
        return [float(call.cost * 10) for call in Call.objects.order_by("span_id")]

    tiers = (
        {"openai.response.service_tier": "priority"},
        {"gen_ai.openai.response.service_tier": "flex"},
        {"openai.request.service_tier": "priority", "openai.response.service_tier": "default"},
        {"llm.invocation_parameters": '{"model": "gpt-5", "service_tier": "flex"}'},
        {"ai.response.providerMetadata": '{"openai":{"serviceTier":"priority"}}'},
        {"openai.response.service_tier": ["odd"]},
    )
    send(*(span(n, usage(10**5, 0, "gpt-5") | tier) for n, tier in enumerate(tiers, 1)))
    set_price(pages, workspace, "gpt-5", 1)
    assert costs() == [1] * 6
    workspace.organization.prices.all().delete()
    assert costs() == [2.5, 0.625, 1.25, 0.625, 2.5, 1.25]


def test_calls_keep_their_price_until_an_admin_reprices(send, only, api, pages, workspace):
    reported = usage(model="homemade") | {"llm.cost.total": 0.5}
    send(span(1, usage(10**6, 0, "homemade")), span(2, reported))
    set_price(pages, workspace, "homemade", 2)
    assert only()["costUsd"] == 0.5
    pages.post(f"/w/{workspace.slug}/settings/prices/", {"reprice": "yes"})
    assert finish_operations().summary == "The price of 1 call changed."
    (day,) = api.get("/analytics/series", split="model")["items"]
    assert (
        (only()["costUsd"], only()["unpricedCalls"])
        == (day["costUsd"], day["unpricedCalls"])
        == (2.5, 0)
    )


def test_absurd_spans_break_no_total_and_no_page(send, only, pages, workspace):
    send(
        span(1, usage(), parent=2),
        span(2, parent=1),
        span(3, usage(2**62, -5) | {"llm.cost.total": "NaN"}, parent=3),
        span(4, usage("many", 1e300), parent=1)
        | {"startTimeUnixNano": "0", "endTimeUnixNano": str(2**64 - 1)},
        span(5, usage(), seconds=-50),
    )
    session = only()
    assert (session["inputTokens"], session["outputTokens"], session["unpricedCalls"]) == (
        200,
        20,
        1,
    )
    assert 0 < session["durationSeconds"] < 5000
    for page in ("", "traces/?period=all", "traces/cost/?period=all", f"traces/{session['id']}/"):
        assert pages.get(f"/w/{workspace.slug}/{page}").status_code == 200


def test_a_trace_joins_its_session_when_the_id_comes_late(send, sessions):
    send(span(1, usage() | {"session.id": "s"}, trace=1), span(2, usage(), trace=2, parent=1))
    assert len(sessions()) == 2
    send(span(1, {"session.id": "s"}, trace=2))
    assert [(s["externalId"], s["turnCount"], s["inputTokens"]) for s in sessions()] == [
        ("s", 2, 200)
    ]


def test_ids_are_scoped_to_a_workspace(send, only, elsewhere):
    stranger = Sender(make_key(elsewhere.organization.memberships.get(), elsewhere))
    stranger(span(1, usage(999) | {"session.id": "s"}))
    send(span(1, usage(1) | {"session.id": "s"}))
    assert only()["inputTokens"] == 1


@st.composite
def traffic(draw):
    """Any forest at all, cycles and missing parents included."""
    spans = []
    for trace, id in draw(st.sets(st.tuples(st.integers(1, 3), st.integers(1, 5)), min_size=1)):
        spending = usage(draw(st.integers(0, 500)), model=draw(st.sampled_from(["gpt-4o", "x"])))
        wrapper = spending | {"gen_ai.operation.name": "invoke_agent"}
        attributes = draw(
            st.sampled_from([{}, spending, wrapper, usage(None, None), {"tool.name": "t"}])
        )
        names = ("session.id", "agent.name", "service.name", "user.id", "tag.tags", "input.value")
        attributes = attributes | draw(
            st.dictionaries(st.sampled_from(names), st.sampled_from("ab"))
        )
        at = AN_HOUR_AGO - trace * 7000 - draw(st.integers(0, 3)) * 600
        status = {"code": draw(st.sampled_from([0, 0, 2]))}
        spans.append(
            span(id, attributes, trace=trace, parent=draw(st.integers(0, 6)), at=at, status=status)
        )
    return spans


@given(traffic(), st.randoms(use_true_random=False))
def test_totals_do_not_depend_on_order_batching_or_duplicates(send, api, sessions, spans, random):
    def outcome(batches):
        with transaction.atomic():
            for batch in batches:
                send(*batch)
            rollups.merge()
            found = (
                sorted(sessions(), key=lambda each: each["id"]),
                {each["id"] for each in sessions(query="a")},
                sorted(
                    Rollup.objects.values_list(
                        *rollups.KEY.split(", "), "minutes", *rollups.OF_TURN
                    )
                ),
            )
            transaction.set_rollback(True)
        return found

    shuffled = spans + random.choices(spans, k=3)
    random.shuffle(shuffled)
    cuts = sorted(random.choices(range(len(shuffled)), k=6))
    whole = outcome([spans])
    assert outcome(shuffled[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)) == whole
    assert sum(each["calls"] for each in whole[0]) == len(spans)
