"""Only what a model did counts against it."""

import pytest

from apps.runs.summary import summary_of
from tests.support.agents import calling, run_agents
from tests.support.factories import evaluate, make_agent, make_dataset, sums
from tests.support.model_server import Reply, add_up

pytestmark = pytest.mark.django_db(transaction=True)


def test_replies_cut_by_a_cap_leave_the_verdict_incomplete(workspace, models):
    for name in ("right", "thinker"):
        workspace.organization.prices.create(model=name, input=1, output=1)
    models["thinker"] = lambda asked: "1" if add_up(asked) == "1" else Reply(ending="length")
    dataset = make_dataset(workspace, sums(10))
    capped = evaluate(dataset, "right", "thinker", max_cost_usd=1, max_output_tokens=10)
    free = evaluate(dataset, "right", "thinker")
    verdicts = [summary_of(run).comparisons[0].verdict for run in (capped, free)]
    assert verdicts == ["incomplete", "worse"]


def test_a_small_run_fails_if_one_model_never_replies(workspace, models):
    models["odd"], models["lost"] = Reply("Not for this account.", 400), calling("list_files")
    dataset = make_dataset(workspace, sums(2))
    run = evaluate(dataset, "right", "odd", runs_per_task=2)
    assert run.status == "FAILED"
    assert run.error.endswith("openai:odd answered 400: Not for this account.")

    weak = make_agent(workspace, "Weak", "openai:lost", tools=["read_files"], max_steps=1)
    assert run_agents(dataset, make_agent(workspace), weak).status == "COMPLETED"
