import csv
import io
import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from apps.accounts.models import Organization
from apps.core import keeping
from apps.core.ids import new_id
from apps.core.models import Operation
from apps.datasets.models import Dataset
from apps.traces.models import UNCLASSIFIED, Session
from apps.workflows.filing import model_name
from apps.workflows.models import Decision, ModelState, Suggestion, Taxonomy, Workflow
from tests.support import factories
from tests.support.otlp import AN_HOUR_AGO, chat

DAY = 86_400
CALL = 0.00035  # What each turn costs.


class Shop:
    """Refunds has chats a to d, and Shipping d and e. f fits neither, and g was never filed."""

    def __init__(self, workspace, send, pages):
        self.workspace, self.pages = workspace, pages
        self.refunds, self.shipping = (
            Workflow.objects.create(workspace=workspace, name=name)
            for name in ("Refunds", "Shipping")
        )
        for trace, name in enumerate("abcdefg", 1):
            spans = chat(f"Chat {name}", trace=trace, session=name, at=AN_HOUR_AGO + trace)
            if name == "b":
                spans[0]["status"] = {"code": 2, "message": "Timed out"}
            send(*spans)
        send(*chat("Later in c", trace=20, session="c", at=AN_HOUR_AGO + 20))
        send(*chat("Chat old", trace=21, session="old", at=AN_HOUR_AGO - 40 * DAY))
        self.chats = {each.external_id: each for each in Session.objects.all()}
        for workflow, names in ((self.refunds, [*"abcd", "old"]), (self.shipping, "de")):
            for name in names:
                self.mark(name, "workflow", "meaning", workflow.id, workflow.name)
        self.mark("f", "workflow", "", UNCLASSIFIED, "Unclassified")
        self.mark("a", "feedback", "yes")
        self.mark("c", "feedback", "no")
        self.mark("d", "monitor", "pass")
        self.mark("e", "monitor", "fail")

    def mark(self, chat, kind, value, ref=None, name="Mark"):
        session = self.chats[chat]
        turn = None if kind == "workflow" else session.turns.earliest("started_at")
        session.labels.create(
            workspace=self.workspace,
            turn=turn,
            kind=kind,
            ref=ref or new_id(),
            name=name,
            value=value,
        )

    def url(self, name, *ids):
        return reverse(
            name if ":" in name else f"overview:{name}", args=[self.workspace.slug, *ids]
        )

    def get(self, name, *ids, **query):
        return self.pages.get(self.url(name, *ids), query)

    def post(self, name, /, *ids, **data):
        return self.pages.post(self.url(name, *ids), data, follow=True)

    def filed(self, chat):
        labels = self.chats[chat].labels.filter(kind="workflow").order_by("id")
        return list(labels.values_list("name", "value"))


@pytest.fixture
def shop(workspace, send, pages):
    return Shop(workspace, send, pages)


def table(reply):
    return list(csv.DictReader(io.StringIO(reply.getvalue().decode("utf-8-sig"))))


def test_kept_usage_shows_a_decision_and_a_members_feedback_at_once(shop, monkeypatch):
    def refunds():
        row = shop.get("workflows").context["rows"][0]
        return row.chats, row.rated, row.graded

    monkeypatch.setattr(keeping, "WORTH_KEEPING_SECONDS", -1)
    monkeypatch.setattr(keeping, "LIVE_SHARE", 1e-9)
    assert refunds() == (4, 2, 1)
    shop.mark("a", "monitor", "pass")
    assert refunds() == (4, 2, 1)
    shop.post("file_chat", shop.chats["f"].id, workflow=shop.refunds.id)
    assert refunds() == (5, 2, 2)
    shop.post("feedback:on_session", shop.chats["f"].id, comment="", positive="True")
    assert refunds() == (5, 3, 2)


def listed(reply):
    return "".join(sorted(set(re.findall(r">Chat (\w)<", reply.text))))


def test_traces_are_filtered_by_workflow(shop, api):
    def found(**query):
        items = api.get("/traces/sessions", **query)["items"]
        return {each["externalId"]: each["workflows"] for each in items}

    assert set(found(workflow="shipping")) == set(found(workflow=shop.shipping.id)) == {"d", "e"}
    assert found(workflow="Unclassified") == found(workflow=UNCLASSIFIED) == {"f": [], "g": None}
    assert set(found(workflow="any")) == {*"abcde", "old"}
    assert found(workflow="meaning") == {}
    assert [each["name"] for each in found()["d"]] == ["Refunds", "Shipping"]
    assert listed(shop.get("traces:list", f="workflow!=unclassified")) == "abcde"
    assert (
        listed(shop.get("traces:list", f=["workflow=Shipping", "workflow=unclassified"])) == "defg"
    )
    menu = shop.get("traces:options", field="workflow").text
    assert re.findall(r'workflow%3D[^"]+">(\w+)', menu) == ["Unclassified", "Refunds", "Shipping"]
    rows = {row["external_id"]: row["workflows"] for row in table(shop.get("traces:export"))}
    assert (rows["d"], rows["f"]) == ("Refunds; Shipping", "")


def test_cost_counts_a_chat_under_each_of_its_workflows(shop):
    groups = shop.get("traces:cost", split="workflow").context["groups"]
    requests = {name: each.requests for name, each, _ in groups}
    assert requests == {"Refunds": 5, "Shipping": 2, "Unclassified": 2}
    total = shop.get("traces:cost", f=f"workflow={shop.shipping.id}").context["total"]
    assert float(total.cost) == 2 * CALL


def test_the_page_its_file_and_the_api_give_the_same_figures(shop, api):
    refunds, shipping, rest = table(shop.get("export_workflows"))
    assert refunds == {
        "name": "Refunds",
        "chats": "4",
        "share": "0.5714",
        "change": "3.0",
        "cost_usd": "0.00175",
        "cost_per_chat_usd": "0.0004375",
        "error_rate": "0.25",
        "satisfaction": "0.5",
        "monitor_failure_rate": "0.0",
        "chats_before": "1",
        "unpriced_calls": "0",
        "rated": "2",
        "graded": "1",
    }
    assert (shipping["satisfaction"], shipping["monitor_failure_rate"]) == ("", "0.5")
    assert (rest["name"], rest["chats"]) == ("Unclassified", "2")
    row = shop.get("workflow", shop.refunds.id).context["row"]
    assert (row.chats, row.share, row.chats_before, row.satisfaction) == (4, 4 / 7, 1, 0.5)
    usage = api.get("/workflows/usage")
    assert (usage["totalChats"], usage["unclassified"]["chats"]) == (8, 2)
    first = usage["items"][0]
    assert (first["chats"], first["costUsd"], first["errorRate"]) == (5, 6 * CALL, 0.2)
    assert len(first["chatsOverTime"]) == len(usage["starts"])
    for sort, names in (
        ("-monitor_failure_rate", "SRU"),
        ("satisfaction", "RSU"),
        ("-name", "SRU"),
    ):
        rows = shop.get("workflows", sort=sort).context["rows"]
        assert "".join(each.name[0] for each in rows) == names


def test_tags_filter_datasets_and_evaluations(shop, api, workspace, models):
    tagged, other = (factories.make_dataset(workspace, name=name) for name in ("Tagged", "Other"))
    run = factories.make_run(factories.make_benchmark(tagged))
    factories.make_benchmark(other)
    both = {"workflows": ["refunds", str(shop.shipping.id)]}
    api.write(f"/datasets/{tagged.id}", both, 200, "PATCH")
    api.write("/datasets", {"name": "Lost", "workflows": ["Nothing"]}, 404)
    assert [each["name"] for each in api.get("/datasets", workflow="Refunds")] == ["Tagged"]
    (evaluation,) = api.get("/benchmarks", workflow=shop.shipping.id)
    assert [each["name"] for each in evaluation["workflows"]] == ["Refunds", "Shipping"]
    assert api.get(f"/runs/{run.id}/status")["topicId"] == str(shop.refunds.id)
    form = shop.get("runs:new_evaluation", workflow=shop.refunds.id).context["form"]
    assert form.initial == {"name": "Refunds", "datasets": [str(tagged.id)]}

    shop.post("datasets:edit", tagged.id, name="Tagged", workflows=[shop.refunds.id])
    member = factories.signed_in(factories.make_member(workspace))
    for name in ("datasets:list", "runs:evaluations"):
        reply = member.get(shop.url(name), {"workflow": shop.refunds.id})
        assert len(reply.context["page"]) == 1
        assert ('"chip">Refunds<' in reply.text, "Shipping" in reply.text) == (True, False)
        assert len(shop.get(name, workflow="Shipping").context["page"]) == 0


def test_chats_from_a_filtered_list_tag_their_dataset(shop, pages):
    for name, query in (("One", "f=workflow=Shipping"), ("None", "f=workflow=any")):
        pages.post(f"{shop.url('datasets:from_traces')}?{query}", {"name": name, "turns": "last"})
    tags = Dataset.objects.values_list("name", "workflows__name")
    assert dict(tags) == {"One": "Shipping", "None": None}


def test_with_the_switch_off_no_workflow_shows(shop, api, workspace):
    dataset = factories.make_dataset(workspace)
    dataset.workflows.add(shop.refunds)
    Organization.objects.update(workflows_enabled=False)
    pages = ("traces:list", "traces:cost", "traces:export", "datasets:list", "feedback:list")
    replies = [shop.get(name) for name in pages] + [
        shop.get("traces:session", shop.chats["a"].id),
        shop.get("datasets:edit", dataset.id),
    ]
    for reply in replies:
        assert not re.search("Refunds|[Ww]orkflow", reply.getvalue().decode()), reply.request
    for path in ("/traces/sessions", "/datasets", "/benchmarks", "/traces/filter-options"):
        assert "Refunds" not in str(api.get(path))
        assert api.get(path, 403, workflow="Refunds")["code"] == "WORKFLOWS_DISABLED"
    assert "turned off" in shop.get("traces:cost", split="workflow").text


def test_a_built_dataset_has_the_failing_turns_first(shop, api):
    def prompts(dataset_id):
        return [each["prompt"] for each in api.walk(f"/datasets/{dataset_id}/items")]

    built = api.write(f"/workflows/{shop.refunds.id}/datasets", {"size": 3})
    assert (built["name"], built["failures"], built["taskCount"]) == ("Refunds", 2, 3)
    assert built["workflows"] == [{"id": str(shop.refunds.id), "name": "Refunds"}]
    assert prompts(built["id"])[:2] == ["Chat c", "Chat b"]
    shop.post("build_dataset", shop.shipping.id, name="Late", size=50, period="7d")
    assert prompts(Dataset.objects.get(name="Late").id) == ["Chat e", "Chat d"]
    refusal = api.write(f"/workflows/{shop.refunds.id}/datasets", {"to": "2020-01-01"}, 400)
    assert ("No chat" in refusal["error"], Dataset.objects.count()) == (True, 2)


def test_a_workflow_is_made_changed_merged_archived_and_restored(shop):
    assert 'value="support"' in shop.get("new_workflow").text
    refused = shop.post("new_workflow", name="refunds", examples="Keep this").text
    assert ("already a workflow" in refused, "Keep this" in refused) == (True, True)
    shop.post("new_workflow", name="Bills", examples="One\r\n\r\nTwo", agents=["support"])
    bills = Workflow.objects.get(name="Bills")
    assert (bills.examples, bills.agents) == (["One", "Two"], ["support"])
    shop.post("edit_workflow", shop.shipping.id, name="Delivery")
    assert shop.filed("e") == [("Delivery", "meaning")]
    shop.post("merge_workflow", shop.shipping.id, workflow=bills.id)
    assert shop.get("workflow", shop.shipping.id).url == shop.url("workflow", bills.id)
    assert list(shop.post("archive_workflow", bills.id).context["archived"]) == [bills]
    assert "Restored Bills" in shop.post("restore_workflow", bills.id).text


def test_unclassified_chats_are_moved_or_found_a_workflow(shop, pages):
    assert listed(shop.get("unclassified")) == "fg"
    assert "Tick some chats" in shop.post("move_chats", session="x", workflow=shop.refunds.id).text
    reply = shop.post("move_chats", session=shop.chats["f"].id, workflow=shop.refunds.id)
    assert (listed(reply), shop.filed("f")) == ("g", [("Refunds", "person")])
    ((form, _),) = shop.post("move_chats", session=shop.chats["g"].id, found="").redirect_chain
    pages.post(form, {"name": "Greetings"})
    assert shop.filed("g") == [("Greetings", "person")]


def test_only_drawn_matches_measure_precision(shop):
    shop.post("file_chat", shop.chats["a"].id, workflow=shop.refunds.id, take_out="")
    assert "Refunds" not in dict(shop.filed("a"))
    seen = []
    for answer in ("no", "yes", "yes", "yes"):
        seen.append(shop.get("workflow_review", workflow=shop.refunds.id).context["chat"])
        shop.post("check_match", shop.refunds.id, seen[-1].id, answer=answer)
    assert {each.external_id for each in seen} == {*"bcd", "old"}
    shop.post("check_match", shop.refunds.id, shop.chats["g"].id, answer="yes")
    reply = shop.get("workflow_review")
    assert reply.context["asked"] == shop.shipping
    assert all(each in reply.text for each in ("3 of 4", "75.0%", "30.1–95.4"))
    shop.post("check_match", shop.refunds.id, seen[0].id, answer="undo")
    assert shop.get("workflow_review", workflow=shop.refunds.id).context["chat"] == seen[0]
    assert Decision.objects.filter(is_sampled=True).count() == 3


def test_chats_go_to_the_judge_model_only_with_consent(shop, api, workspace, models):
    factories.make_benchmark(factories.make_dataset(workspace), judge_model="openai:judge")
    assert "Let openai:judge name them" in shop.get("workflow_suggestions").text
    for start, model in (
        (lambda: shop.post("find_suggestions", use_judge="on"), "openai:judge"),
        (lambda: shop.post("find_suggestions"), ""),
        (lambda: api.write("/workflows/discover"), "openai:judge"),
        (lambda: api.write("/workflows/discover", {"judgeModel": ""}), ""),
    ):
        start()
        assert Operation.objects.get().arguments["judge_model"] == model
        Operation.objects.all().delete()


def test_a_refused_suggestion_keeps_the_typed_name(shop, workspace):
    ids = [shop.chats[name].id for name in "fg"]
    made = Suggestion.objects.create(workspace=workspace, name="Hi", session_ids=ids, size=2)
    reply = shop.post("answer_suggestion", made.id, name="REFUNDS")
    assert ('value="REFUNDS"' in reply.text, listed(reply)) == (True, "fg")
    assert "No suggestions" in shop.post("answer_suggestion", made.id, reject="").text


def test_the_page_says_how_filing_stands(shop, workspace):
    Taxonomy.objects.create(workspace=workspace, version=1, walk_version=1, done=3, total=8)
    ModelState.objects.create(name=model_name(), problem="The model is missing.")
    page = shop.get("workflows").text
    assert "The model is missing. Rules and filing by hand still work." in page
    assert ("Filing past chats: 3 of 8" in page, "every 2s" in page) == (True, True)
    page = shop.post("steer_filing", stop="1").text
    assert ("stopped after 3 of 8" in page, "every 2s" in page) == (True, False)


def test_more_workflows_take_no_more_queries(shop, api, workspace, models):
    def counts():
        dataset = factories.make_dataset(workspace)
        dataset.workflows.add(Workflow.objects.create(workspace=workspace, name=str(new_id())))
        factories.make_benchmark(dataset)
        with CaptureQueriesContext(connection) as queries:
            for name in ("workflows", "workflow_review", "datasets:list", "runs:evaluations"):
                shop.get(name)
            api.get("/datasets"), api.get("/benchmarks")
        return len(queries)

    counts()
    assert counts() == counts()
