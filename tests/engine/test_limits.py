import asyncio
import random
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from apps.agents.providers import find_model, providers_of
from apps.engine import loop
from apps.engine.calls import Patience, call_model
from apps.engine.limits import gate
from apps.engine.limits.sharing import Overload, Report, Share, divide, settle
from apps.engine.models import ProviderLoad
from apps.engine.prompts import Prompt
from apps.engine.recording import Recording
from apps.engine.spending.budgets import Payer
from tests.support import factories
from tests.support.factories import evaluate, make_dataset, sums
from tests.support.limited_provider import allowing
from tests.support.live import wait_for
from tests.support.model_server import Reply, add_up

commits = pytest.mark.django_db(transaction=True)
NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)


def add_provider(workspace, models, limit):
    return workspace.organization.providers.create(
        name="own", kind="compatible", base_url=f"{models.url}/v1", max_concurrency=limit
    )


def ask(workspace, name, count, at_once=None, **patience):
    """Starts the calls, and gives a future of their replies and errors."""
    model, payer = find_model(providers_of(workspace.organization), name), Payer.of(workspace)
    prompt, slots = Prompt([{"role": "user", "content": "1"}]), asyncio.Semaphore(at_once or count)

    async def one():
        async with slots:
            return await call_model(model, prompt, Recording(payer, "test"), Patience(**patience))

    async def every():
        return await asyncio.gather(*(one() for _ in range(count)), return_exceptions=True)

    return loop.submit(every())


def errors(asked):
    return [str(each) for each in asked.result(60) if isinstance(each, Exception)]


def slowly(seconds):
    return lambda request: Reply(add_up(request), delay=seconds)


@commits
def test_a_run_at_200_finds_what_the_provider_allows(workspace, models):
    models["tight"] = tight = allowing(models, 20)
    dataset = make_dataset(workspace, sums(200))
    run = evaluate(dataset, "tight", concurrency=200, runs_per_task=4)
    assert (run.summary["values"][0]["passed"], run.summary["values"][0]["agentErrors"]) == (800, 0)
    # Most of the first 200 are refused before anything can be known.
    later = {id(each) for each in models.requests[200:]}
    assert sum(id(each) in later for each in tight.refused) < 100


@commits
def test_a_few_calls_too_many_are_not_refused_until_they_give_up(workspace, models):
    models["tight"] = tight = allowing(models, 6, delay=0.05)
    assert errors(ask(workspace, "openai:tight", 200, at_once=7, first_delay=0.05)) == []
    assert len(tight.refused) < 40


@commits
def test_chance_refusals_set_no_limit_and_calls_make_no_queries(workspace, models, monkeypatch):
    exchanges, exchange = [], gate.exchange
    monkeypatch.setattr(gate, "exchange", lambda *given: exchanges.append(1) or exchange(*given))
    rng = random.Random(3)
    models["flaky"] = lambda _: Reply("Busy", 429) if rng.random() < 0.03 else Reply("1", delay=0.1)
    assert errors(ask(workspace, "openai:flaky", 600, at_once=100, first_delay=0.01)) == []
    assert ProviderLoad.objects.get().learned_limit is None
    assert len(exchanges) < 30


@commits
def test_retry_after_holds_back_every_call_and_without_end_they_give_up(workspace, models):
    models["busy"] = Reply("Slow down.", 429, {"Retry-After": "1"})
    first = ask(workspace, "openai:busy", 30, longest_wait=1.5)
    wait_for(ProviderLoad.objects.filter(episode=1).exists, every=0.01)
    assert errors(ask(workspace, "openai:right", 1)) == []
    assert models.asked("right")[0].at - models.requests[0].at >= 1
    assert len(errors(first)) == 30
    assert all("answered 429: Slow down. (gave up" in each for each in errors(first))


@commits
def test_a_small_run_does_not_wait_behind_a_large_one(workspace, models):
    add_provider(workspace, models, 2)
    models["large"] = models["small"] = slowly(0.02)
    large, small = (
        factories.make_run(
            factories.make_benchmark(
                make_dataset(workspace, sums(tasks), name=name), f"own:{name}"
            ),
            concurrency=200,
            runs_per_task=5,
        )
        for name, tasks in (("large", 40), ("small", 1))
    )
    work = factories.begin_work(large)
    wait_for(lambda: models.requests)
    factories.finish(small)
    work.result(60)
    order = "".join(each.model[0] for each in models.requests)
    assert order.endswith("l" * 50)
    assert ("slsls" in order or "ssll" in order, models.most_in_flight) == (True, 2)


@commits
def test_providers_of_one_name_have_a_limit_each_which_can_change(workspace, elsewhere, models):
    ours, _ = add_provider(workspace, models, 1), add_provider(elsewhere, models, 2)
    models["slow"] = slowly(0.2)
    asked = [ask(workspace, "own:slow", 40), ask(elsewhere, "own:slow", 16)]
    wait_for(lambda: len(models.requests) >= 9)
    assert models.most_in_flight == 3
    ours.max_concurrency = 10
    ours.save()
    assert (errors(asked[0]), errors(asked[1]), models.most_in_flight) == ([], [], 12)


def report(load, process, seconds, wanted=100, held=0, answers=0, overload=None, limit=None):
    said = Report(process, wanted, held, held, answers, overload)
    return settle(load, limit, said, NOON + timedelta(seconds=seconds))


def test_the_limit_falls_once_an_episode_and_comes_back_step_by_step():
    load = ProviderLoad()
    assert report(load, "a", 0, wanted=50, held=50).places is None
    assert report(load, "b", 0, overload=Overload(0, 50, 3)).pause == 3
    assert report(load, "a", 1, overload=Overload(0, 50, 3)).pause == 2
    assert (load.learned_limit, load.episode) == (70, 1)
    report(load, "a", 2, wanted=0)
    places = [report(load, "b", seconds, answers=50).places for seconds in (3, 8, 18, 60)]
    assert places == [71, 75, 91, 141]
    assert report(load, "b", 400).places is None


def test_a_silent_process_loses_its_share():
    load = ProviderLoad()
    assert report(load, "a", 0, limit=10).places == 10
    assert [report(load, "b", seconds, limit=10).places for seconds in (5, 6)] == [0, 10]


@given(st.integers(1, 40), st.lists(st.tuples(st.sampled_from("abcd"), st.integers(0, 50))))
def test_shares_never_add_up_to_more_than_the_limit(limit, reports):
    load, places = ProviderLoad(), {}
    for number, (process, wanted) in enumerate(reports):
        held = places.get(process, 0)
        places[process] = report(load, process, number % 6, wanted, held, limit=limit).places
        assert sum(Share(*each).held for each in load.shares.values()) <= limit
        assert sum(places.values()) <= limit


def test_small_wishes_are_met_and_odd_places_go_round():
    assert divide(20, {"a": 200, "b": 2, "c": 50, "d": 0}, 0) == {"a": 9, "b": 2, "c": 9, "d": 0}
    assert [divide(1, {"a": 5, "b": 5}, turn)["a"] for turn in range(4)] == [1, 0, 1, 0]
