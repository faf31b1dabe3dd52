import random
from decimal import Decimal

import pytest
from django.core.exceptions import ValidationError

from apps.engine.models import MonthlyCap
from apps.runs import caps, reopening
from apps.runs.summary import summary_of
from tests.support import factories
from tests.support.factories import JUDGE, evaluate, finish, make_dataset, sums
from tests.support.model_server import Reply, add_up, verdict

pytestmark = pytest.mark.django_db(transaction=True)
# Two calls, each of under 2,000 bytes in at $1 a million, and 4,096 tokens out at $4.
WORST_ATTEMPT = 2 * (Decimal(2000) + 4 * 4096) / 10**6


@pytest.fixture
def invoice(workspace, models):
    """What the provider bills, for answers whose lengths vary a hundredfold."""
    rng, charges = random.Random(5), []

    def billed(say):
        def reply(request):
            output = min(rng.choice((40, 400, 4000, 5000)), request.body["max_completion_tokens"])
            charges.append(Decimal(50 + 4 * output) / 10**6)
            usage = {"prompt_tokens": 50, "completion_tokens": output, "total_tokens": output + 50}
            crowding = 1 if len(charges) <= 110 else 0  # However slowly the first ones start.
            return Reply(say(request), usage=usage, delay=crowding + rng.random() / 10)

        return reply

    for name, say in {
        "right": add_up,
        "wrong": lambda _: "0",
        "judge": lambda _: verdict(),
    }.items():
        workspace.organization.prices.create(model=name, input=1, output=4)
        models[name] = billed(say)
    return lambda: sum(charges)


def test_a_cap_holds_at_full_concurrency_and_a_higher_one_resumes(workspace, invoice, models):
    dataset = make_dataset(workspace, sums(400), [JUDGE])
    run = evaluate(
        dataset, "right", "wrong", judge_model="openai:judge", concurrency=200, max_cost_usd=5
    )
    assert (run.status, run.stop_reason, models.most_in_flight > 100) == (
        "STOPPED",
        "spend_cap",
        True,
    )
    assert 5 - WORST_ATTEMPT < invoice() == caps.charged(run) <= 5
    summary = summary_of(run)
    assert summary.cost_usd == pytest.approx(float(invoice()))
    assert [each.agent_errors + each.judge_errors for each in summary.values] == [0, 0]
    assert abs(summary.values[0].not_run - summary.values[1].not_run) < 30

    with pytest.raises(ValidationError, match="already"):
        reopening.resume(run=run, options=reopening.Reopening(max_cost_usd=1))
    reopening.resume(run=run, options=reopening.Reopening(max_cost_usd=50))
    assert (finish(run).status, len(models.requests)) == ("COMPLETED", 1600)


def test_a_monthly_cap_holds_across_runs_at_once(workspace, invoice):
    MonthlyCap.objects.create(workspace=workspace, limit=1)
    benchmark = factories.make_benchmark(make_dataset(workspace, sums(200)))
    runs = [factories.make_run(benchmark, concurrency=100) for _ in range(2)]
    for work in [factories.begin_work(run) for run in runs]:
        work.result(60)
    assert all("monthly" in finish(run).stop_note for run in runs)
    assert 1 - WORST_ATTEMPT < invoice() <= 1


def test_a_call_that_timed_out_stays_charged(workspace, invoice, models):
    models["right"] = Reply("Late", delay=5)
    run = evaluate(make_dataset(workspace, sums(10)), timeout=0.3, max_cost_usd=Decimal("0.05"))
    assert (run.stop_reason, len(models.requests), caps.charged(run) > 0.049) == (
        "spend_cap",
        3,
        True,
    )


@pytest.mark.parametrize(("model", "judge"), [("own", "judge"), ("right", "own")])
def test_a_cap_on_an_unpriced_model_is_refused(workspace, invoice, model, judge):
    with pytest.raises(ValidationError, match="openai:own has no known price"):
        evaluate(make_dataset(workspace), model, judge_model=f"openai:{judge}", max_cost_usd=1)


def test_a_cap_on_an_endpoint_needs_its_price(workspace, models):
    def run(**price):
        endpoint = {"url": f"{models.url}/v1/chat/completions", **price}
        agent = factories.make_agent(workspace, model="right", kind="endpoint", endpoint=endpoint)
        benchmark = factories.compare(make_dataset(workspace, sums(9)), "", agent_ids=[agent.id])
        return finish(factories.make_run(benchmark, max_cost_usd=1))

    with pytest.raises(ValidationError, match="endpoint with no price"):
        run()
    assert (run(most_cost_usd=0.3).stop_reason, len(models.requests)) == ("spend_cap", 3)
