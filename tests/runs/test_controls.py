"""Caps, estimates and the gate's marks, from the pages and the API."""

from decimal import Decimal

import pytest
from django.urls import reverse

from apps.accounts.models import AuditEntry
from apps.agents.models import Agent
from apps.datasets.selectors import draft_tasks
from apps.engine.models import Budget
from apps.runs.models import Run
from tests.support.factories import JUDGE, evaluate, finish, make_benchmark, make_dataset, sums
from tests.support.model_server import Reply, add_up

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def post(pages, workspace):
    def send(page, *ids, **fields):
        return pages.post(reverse(page, args=[workspace.slug, *ids]), fields, follow=True).text

    return send


@pytest.fixture
def priced(workspace, models):
    """An answer costs ten cents."""
    workspace.organization.prices.create(model="right", input=0, output=10_000)


def test_the_form_starts_a_capped_run_and_the_page_resumes_it(workspace, api, post, priced):
    dataset = make_dataset(workspace, sums(10))
    baseline = evaluate(dataset)
    form = {"name": "Capped", "datasets": dataset.id, "models": "openai:right", "runs_per_task": 1}
    form |= {"concurrency": 4, "timeout": 60, "max_cost": "0.45", "max_output_tokens": 10}
    assert "nothing to regress" in post("runs:new_evaluation", **form, fail_on_regression="on")
    post("runs:new_evaluation", **form, fail_on_regression="on", baseline_run_id=baseline.id)
    run = finish(Run.objects.latest("created_at"))
    found = api.get(f"/runs/{run.id}/status")
    assert (found["maxCostUsd"], found["chargedUsd"], found["gate"]["passed"]) == (0.45, 0.4, False)
    assert "spend cap of $0.45 does not cover another call" in found["headline"]
    assert "Give a cap above" in post("runs:resume", run.id, max_cost="0.1")
    assert "not valid" in post("runs:resume", run.id, max_cost="NaN")
    post("runs:resume", run.id, max_cost="2")
    assert finish(run).summary["gate"]["passed"]

    post("runs:run_again", run.benchmark_id)
    again = finish(Run.objects.latest("created_at"))
    assert (again.max_cost, again.max_output_tokens, again.baseline_run) == (2, 10, baseline)
    assert "Pinned" in post("runs:pin", again.id)
    post("runs:run_again", run.benchmark_id)
    assert Run.objects.latest("created_at").baseline_run == again


def test_errors_are_retried_from_the_page(workspace, post, models):
    models["right"] = lambda r: Reply("No", 400) if "is 0 " in r.prompt else add_up(r)
    run = evaluate(make_dataset(workspace))
    assert "Asks again after 1 agent error" in post("runs:stop", run.id)
    models["right"] = add_up
    post("runs:retry", run.id)
    assert finish(run).summary["values"][0]["passed"] == 3
    assert "no errors to retry" in post("runs:retry", run.id)


def test_an_estimate_comes_before_and_with_the_start(workspace, api, priced):
    dataset = make_dataset(workspace, sums(4), [JUDGE])
    path = f"/benchmarks/{make_benchmark(dataset, judge_model='openai:judge').id}"
    estimate = api.get(f"{path}/estimate", runsPerTask=2)
    assert estimate["summary"] == (
        "Estimate: 8 model calls and 8 to judges, about $24.00. No price is known for openai:judge."
    )
    assert api.write(f"{path}/runs", {"runsPerTask": 2})["estimate"] == estimate


def test_the_monthly_cap_is_set_used_up_and_lifted(workspace, api, post, priced):
    benchmark = evaluate(make_dataset(workspace)).benchmark
    path, options = f"/benchmarks/{benchmark.id}/runs", {"maxOutputTokens": 10}
    assert "<strong>$0.30</strong> of $0.35" in post("overview:prices", monthly_cap="0.35")
    assert "is used up" in api.write(path, options, 400)["error"]
    assert "greater than" in post("overview:prices", monthly_cap="-1")
    post("overview:prices", monthly_cap="5")
    assert Budget.objects.get().limit == Decimal(5)
    api.write(path, options)
    post("overview:prices", monthly_cap="")
    assert not Budget.objects.exists()
    changes = AuditEntry.objects.filter(action="monthly_cap.changed").order_by("id")
    assert [each.after["usd"] for each in changes] == ["0.35", "5", None]


def test_checkboxes_mark_what_must_pass(workspace, post):
    dataset = make_dataset(workspace, [sums(1)[0]._replace(metadata={"Must pass": "TRUE"})])

    def edit(**fields):
        task = draft_tasks(dataset).get()
        fields |= {"prompt": "Hi", "revision": task.id}
        post("datasets:edit_task", task.task_id, **fields)
        return draft_tasks(dataset).get().metadata

    assert edit(metadata='{"Must pass": "TRUE"}', must_pass="on") == {"Must pass": "TRUE"}
    assert edit(metadata='{"Must pass": "TRUE", "a": 1}') == {"a": 1}
    assert edit(must_pass="on") == {"mustPass": True}
    criterion = {"kind": "exact_match", "match": "number"}
    post("datasets:edit_criterion", dataset.id, **criterion, name="A", mustPass="on")
    post("datasets:edit_criterion", dataset.id, **criterion, name="B")
    dataset.refresh_from_db()
    assert [each.get("mustPass") for each in dataset.draft_criteria] == [True, None]


def test_an_endpoint_takes_its_price_from_the_form_and_the_api(api, post, models):
    post("overview:new_agent", name="A", kind="endpoint", url=models.url, most_cost_usd="0.02")
    assert api.get(f"/agents/{Agent.objects.get().id}")["endpoint"]["mostCostUsd"] == 0.02
    made = api.write("/agents", {"name": "B", "endpoint": {"url": models.url, "mostCostUsd": 0.5}})
    assert made["endpoint"]["mostCostUsd"] == 0.5
