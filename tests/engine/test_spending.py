import asyncio
import random
from datetime import timedelta
from decimal import Decimal

import pytest
from django.utils import timezone

from apps.agents.providers import find_model, providers_of
from apps.core.ids import new_id
from apps.engine import loop
from apps.engine.calls import Patience, call_model
from apps.engine.failures import CallError
from apps.engine.models import Budget, MonthlyCap, Share
from apps.engine.prompts import Prompt
from apps.engine.recording import Recording
from apps.engine.services import try_model
from apps.engine.spending import budgets
from apps.engine.spending.teller import CapReachedError, teller
from tests.support.model_server import Reply

pytestmark = pytest.mark.django_db(transaction=True)
WORST = Decimal("0.004096")  # Output alone is priced, at $1 for a million tokens.


@pytest.fixture
def ask(workspace, models):
    """Makes calls at once under a cap, and gives their results and what the cap was charged."""
    workspace.organization.prices.create(model="own", input=0, output=1)

    key = str(new_id())

    def call(limit, count=1, name="own", patience=None):
        budgets.open_budget(key, workspace.id, name="The cap", limit=limit, spent=Decimal)
        payer = budgets.Payer.of(workspace, key)
        model = find_model(providers_of(workspace.organization), f"openai:{name}")
        prompt = Prompt([{"role": "user", "content": "Hi"}])

        async def at_once():
            calls = (
                call_model(model, prompt, Recording(payer, "test"), patience or Patience(tries=1))
                for _ in range(count)
            )
            results = await asyncio.gather(*calls, return_exceptions=True)
            await teller.written()
            return results

        results = loop.submit(at_once()).result(60)
        balance = budgets.balances([key])[key]
        return results, balance.spent

    return call


def used(tokens):
    return {"prompt_tokens": 5, "completion_tokens": tokens, "total_tokens": tokens + 5}


def test_calls_wait_for_reservations_and_stop_within_one_of_the_cap(ask, models):
    rng, billed = random.Random(1), []

    def answer(request):
        billed.append(min(rng.choice((40, 400, 4000)), request.body["max_completion_tokens"]))
        return Reply("Hello", usage=used(billed[-1]), delay=rng.random() / 50)

    models["own"] = answer
    results, spent = ask(Decimal("0.1"), 200)
    assert spent == Decimal(sum(billed)) / 10**6
    assert Decimal("0.1") - WORST < spent <= Decimal("0.1")
    assert sum(isinstance(each, CapReachedError) for each in results) == 200 - len(billed) < 170


@pytest.mark.parametrize(
    ("reply", "charged"),
    [
        (Reply("Busy", 429), 0),
        (Reply("Broken", 500), 0),
        (Reply("No word from the model", 504), WORST),
        (Reply("Late", delay=5), WORST),
        (Reply("No usage", usage={}), WORST),
    ],
)
def test_a_call_that_may_have_been_billed_stays_charged(ask, models, reply, charged):
    models["own"] = reply
    assert ask(Decimal(1), patience=Patience(timeout=1, tries=1))[1] == charged


def test_what_a_dead_process_reserved_counts_as_spent(ask, models):
    models["own"] = Reply("Hello", usage=used(0))
    ask(Decimal(1))
    long_ago = timezone.now() - timedelta(minutes=1)
    Share.objects.create(
        id=new_id(), budget=Budget.objects.get(), settled=0, reserved=1, seen_at=long_ago
    )
    (result,), spent = ask(Decimal(1))
    assert (str(result), spent) == ("The cap of $1.00 does not cover another call.", 1)


def test_an_unpriced_model_is_refused_under_a_cap(ask, models):
    (result,), _ = ask(Decimal(1), name="right")
    assert ("no known price" in str(result), models.requests) == (True, [])


def test_a_monthly_cap_counts_what_was_spent_before_it_was_set(workspace, models):
    workspace.organization.prices.create(model="own", input=0, output=1)
    models["own"] = Reply("OK", usage=used(4000))
    try_model(workspace=workspace, name="openai:own")
    MonthlyCap.objects.create(workspace=workspace, limit=Decimal("0.008"))
    with pytest.raises(CallError, match="monthly spend cap"):
        try_model(workspace=workspace, name="openai:own")
    assert "max_completion_tokens" not in models.requests[0].body
