import csv
import io
import json
import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest
from django.db import connection

from apps.accounts.models import Capability
from apps.traces import filters, rollups
from apps.traces.conditions import Condition
from apps.traces.figures import SPLITS, Figures, Report
from apps.traces.filters import TraceFilter
from apps.traces.models import Label, Session
from apps.traces.periods import Period
from apps.traces.reach import Reach
from tests.support import factories
from tests.support.api import Api
from tests.support.otlp import AN_HOUR_AGO, chat, span, usage

SAID = {
    "english": ("Where is my Refund?", "It's on its way to 88213."),
    "chinese": ("我想申请退款，订单号12345", "好的"),
    "japanese": ("パスワードを忘れました", "ｶﾞｲﾄﾞをご覧ください"),
    "hindi": ("मेरा पैसा कहाँ है", "Crème brûlée, Straße"),
    "korean": ("환불을 원해요", "ขอคืนเงินได้"),
}


@pytest.mark.parametrize("few", [0, filters.FEW_MATCHES])
def test_search_finds_what_was_said_in_any_script(send, sessions, monkeypatch, few):
    monkeypatch.setattr(filters, "FEW_MATCHES", few)
    for trace, (name, (question, answer)) in enumerate(SAID.items(), 1):
        send(*chat(question, answer, trace=trace, session=name))
    found = {
        "english": ["REFUND", "refun", "way 88213", "'refund' & (where:*", f"{1:032x}"],
        "chinese": ["退款", "申请退款", "款", "12345", "chinese"],
        "japanese": ["パスワード", "忘れ", "ガイド"],
        "hindi": ["पैसा", "creme BRULEE", "strasse"],
        "korean": ["환불", "คืนเงิน"],
    }
    for name, queries in found.items():
        for query in queries:
            assert [each["externalId"] for each in sessions(query=query)] == [name], query
    for query in ("8821", "退号", "refund 退款", "पैस"):
        assert sessions(query=query) == [], query


def test_a_bad_query_says_what_is_wrong(api, pages, workspace):
    assert api.get("/traces/sessions", 400, query="?!")["code"] == "SEARCH_NOT_TOKENIZABLE"
    assert api.get("/traces/calls", 400, cursor="nonsense")["code"] == "INVALID_CURSOR"
    assert "not a date" in api.get("/traces/sessions", 400, to="soon")["details"][0]["message"]
    unknown = api.get("/traces/sessions", 400, filters='[{"field":"x","value":1}]')
    assert "no filter" in unknown["details"][0]["message"]
    assert api.get("/analytics/records", 400, agentIds="a")["details"][0]["path"] == "agentIds"
    for query in (
        "f=cost>=lots",
        "from=0001-01-01",
        "q=%3F",
        "f=agent",
        "source=x",
        "split=x",
        "f=cost>NaN",
    ):
        assert pages.get(f"/w/{workspace.slug}/traces/cost/?{query}").status_code == 400, query


def test_rows_with_one_timestamp_are_each_listed_once(send, api):
    send(*(each for trace in range(1, 31) for each in chat(trace=trace)))
    for path in ("/traces/sessions", "/traces/calls", "/analytics/records"):
        ids = [row["id"] for row in api.walk(path, limit=7)]
        assert len(ids) == len(set(ids)) == 30, path
    assert len(api.walk("/analytics/records", agentIds='["support"]')) == 30
    assert api.walk("/analytics/records", agentIds=["x", "y"]) == []


def test_a_late_span_does_not_move_a_session_in_a_walk(send, api):
    for trace in (1, 2, 3):
        send(*chat(trace=trace, session=str(trace), at=AN_HOUR_AGO + trace))
    first = api.get("/traces/sessions", limit=1)
    send(*chat(trace=4, session="3", at=AN_HOUR_AGO - 500))
    rest = api.walk("/traces/sessions", cursor=first["nextCursor"])
    assert [each["externalId"] for each in first["items"] + rest] == ["3", "2", "1"]


def test_a_long_session_is_in_every_period_it_touches(send, only, sessions):
    send(*chat(session="s", at=AN_HOUR_AGO - 200 * 86_400))
    assert sessions() == []
    send(*chat(session="s", trace=2))
    assert only()["inputTokens"] == 200


@pytest.fixture
def database_in_tokyo(transactional_db):
    def set_zone(zone):
        with connection.cursor() as cursor:
            cursor.execute(f"ALTER ROLE CURRENT_USER SET timezone = {zone}")
        connection.close()
        connection.close_pool()

    set_zone("'Asia/Tokyo'")
    yield
    set_zone("DEFAULT")


def test_table_chart_and_filter_share_the_readers_zone(
    database_in_tokyo, send, api, pages, workspace
):
    late = (datetime.now(UTC) - timedelta(days=3)).replace(
        hour=23, minute=30, second=0, microsecond=0
    )
    send(*chat(at=late.timestamp()))
    pages.cookies["evals_zone"] = "Asia/Shanghai"
    base, next_day = f"/w/{workspace.slug}/traces", (late + timedelta(days=1)).date()
    listed = pages.get(f"{base}/?from={next_day}&to={next_day}").text
    assert all(text in listed for text in ("1 session", "07:30", "Asia/Shanghai"))
    assert "0 sessions" in pages.get(f"{base}/?from={late.date()}&to={late.date()}").text
    spend = pages.get(f"{base}/cost/").context["charts"]["spend"]
    days = [
        day for day, cost in zip(spend["labels"], spend["series"][0]["values"], strict=True) if cost
    ]
    assert days == [f"{next_day.day} {next_day:%b}"]
    assert f"{next_day}T00:00:00+08:00" in pages.get(f"{base}/cost/export/").getvalue().decode()
    assert api.get("/traces/sessions")["items"][0]["startedAt"] == f"{late:%Y-%m-%dT%H:%M:%S}.000Z"


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin", "Asia/Kathmandu"])
def test_rollups_and_turns_give_the_same_figures(send, workspace, zone, settings):
    settings.TIME_ZONE = zone
    for n in range(1, 25):
        about = {
            "agent_name": "ab"[n % 2],
            "tag_tags": ["x", "y"][: n % 3],
            "skill_name": "s" * (n % 2),
            "user_id": f"u{n % 5}",
            "metadata": json.dumps({"w": "z", "x": "éa"[n % 2], "xy": "b"} if n % 7 else {"y": 1}),
        }
        turn = chat(
            trace=n, at=AN_HOUR_AGO - n * 20_000, model=("gpt-4o", "x", "o3")[n % 3], **about
        )
        send(
            *turn,
            resource={"deployment.environment": "ef"[n % 5 > 1], "service.version": str(n // 9)},
        )
        if n == 20:  # The rest are read before they are merged.
            rollups.merge()
    aligned = Period.named("30d")
    ragged = Period(aligned.since + timedelta(microseconds=1))
    for split in ("", *SPLITS, "metadata.x"):
        for written in (
            [],
            ["environment=e"],
            ["agent=a"],
            ["skill="],
            ["model=o3"],
            ["tag=x", "tag=y"],
            ["tag=x"],
        ):
            wanted = TraceFilter(
                Reach([workspace]), aligned, conditions=list(map(Condition.parse, written))
            )
            table = Report(wanted, split).table()
            assert table == Report(replace(wanted, period=ragged), split).table(), (split, written)
            assert table
            found = Report(wanted, split).breakdown(2)
            assert found == Report(replace(wanted, period=ragged), split).breakdown(2)
            assert found.whole == Report(wanted, split).over_time()
            for name, figures in found.groups.items():
                assert figures == Figures.sum(each for _, group, each in table if group == name)
                assert figures == Figures.sum(found.drawn[name])
    assert (
        Report(TraceFilter(Reach([workspace]), aligned), "agent")
        .breakdown(5)
        .groups["a"]
        .input_tokens
        == 1200
    )


def test_a_turn_counts_under_one_value_of_a_metadata_key(send, workspace):
    for trace, said in enumerate([{"a": 1, "plan": "pro"}, {"plan": "é", "z": 1}, {"plans": 2}], 1):
        send(*chat(trace=trace, metadata=json.dumps(said)))
    send(span(3, {"metadata": json.dumps({"plan": "team"})}, parent=1))
    report = Report(TraceFilter(Reach([workspace]), Period.named("7d")), "metadata.plan")
    assert {name: each.requests for _, name, each in report.table()} == {"pro": 1, "é": 1, "": 1}


def test_a_split_with_many_values_lists_the_costliest_and_totals_them_all(send, workspace):
    for n in range(1, 7):
        send(span(1, usage(n * 100) | {"user.id": f"u{n}"}, trace=n))
    found = Report(TraceFilter(Reach([workspace]), Period.named("7d")), "user").breakdown(2)
    assert [(k, v.input_tokens) for k, v in found.groups.items()] == [("u6", 600), ("u5", 500)]
    assert Figures.sum(found.whole).input_tokens == 2100


@pytest.mark.parametrize("query", [{}, {"split": "user"}])
def test_a_key_that_reaches_no_workspace_has_no_figures(send, workspace, query):
    send(span(1, usage(100)))
    member = factories.make_member(workspace, "analyst")
    api = Api(factories.make_key(member, workspace, [Capability.READ]))
    member.workspaces.clear()
    assert api.get("/analytics/series", workspaceScope='{"kind":"all"}', **query)["items"] == []


def test_latency_percentiles_are_within_a_twentieth(send, workspace):
    send(*(span(1, trace=n, seconds=n / 10) for n in range(1, 201)))
    total = Report(TraceFilter(Reach([workspace]), Period.named("7d"))).total()
    assert (total.p50, total.p95, total.p99) == pytest.approx((10, 19, 19.8), rel=0.05)


def test_exports_keep_text_as_text(send, pages, workspace):
    titles = ["=1+1", "@SUM(A1)", "-2", "plain"]
    for trace, title in enumerate(titles, 1):
        send(*chat(title, trace=trace, agent_name="\t=1+1"))
    for path in ("export/", "cost/export/"):
        text = pages.get(f"/w/{workspace.slug}/traces/{path}").getvalue().decode("utf-8-sig")
        rows = list(csv.DictReader(io.StringIO(text)))
        assert {row["agent"] for row in rows} == {"'\t=1+1"}
        assert sum(float(row["cost_usd"]) for row in rows) == pytest.approx(4 * 0.00035)
        assert "title" not in rows[0] or {r["title"] for r in rows} == {
            "'=1+1",
            "'@SUM(A1)",
            "'-2",
            "plain",
        }


def test_labels_filter_and_follow_their_turn(send, sessions, workspace):
    send(span(2, usage(), parent=1), *chat(trace=2))
    turn, ref = Session.objects.get(title="step").turns.get(), uuid4()
    Label.objects.create(
        workspace=workspace,
        session_id=turn.session_id,
        turn=turn,
        kind="monitor",
        ref=ref,
        name="Tone",
        value="fail",
    )
    send(span(1, {"session.id": "s"}))
    for value in ("fail", "tone", "any", str(ref), f"{ref}:fail"):
        assert [each["externalId"] for each in sessions(("monitor", "eq", value))] == ["s"]
    assert sessions(("monitor", "eq", f"{ref}:pass")) == []


@pytest.mark.parametrize("count", [2, 40])
def test_more_rows_take_no_more_queries(
    send, pages, api, workspace, count, django_assert_max_num_queries
):
    send(
        *(
            s
            for n in range(1, count + 1)
            for s in chat(trace=n) + chat(trace=100 + n, session="long")
        )
    )
    long = Session.objects.get(external_id="long").id
    for page in ("traces/", f"traces/{long}/", "traces/cost/"):
        with django_assert_max_num_queries(14):
            assert pages.get(f"/w/{workspace.slug}/{page}").status_code == 200
    for path in (
        "/traces/sessions",
        "/traces/calls",
        "/analytics/records",
        f"/traces/sessions/{long}/turns",
    ):
        with django_assert_max_num_queries(8):
            assert len(api.get(path)["items"]) >= count


def test_a_session_of_5000_calls_opens_a_part_at_a_time(send, pages, workspace):
    send(*(span(n, usage(), parent=n - 1, name=f"call-{n}") for n in range(1, 5001)))
    url = f"/w/{workspace.slug}/traces/{Session.objects.get().id}/"
    assert len(pages.get(url).content) < 200_000
    last = pages.get(f"{url}?row=4950", headers={"HX-Request": "true"}).text
    assert re.findall(r"call-(\d+)", last) == [str(n) for n in range(4951, 5001)]
