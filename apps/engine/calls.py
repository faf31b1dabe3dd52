"""Calling a model: limits, spend caps, the deadline, retries and the record, in one place."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

from django.conf import settings
from django.utils import timezone

from apps.agents.providers import Model
from apps.engine.clients import client_for
from apps.engine.failures import CallError, Cause, GaveUpError, explain_failure, was_free
from apps.engine.limits.gate import Visit, caller, gate_of
from apps.engine.prompts import Prompt
from apps.engine.recording import Recording
from apps.engine.replies import Reply, read_reply, why_no_answer
from apps.engine.spending.budgets import ZERO, Payer
from apps.engine.spending.teller import Cover, teller
from apps.engine.spending.worst_case import most_cost, overspent, unpriced

T = TypeVar("T")
DEFAULT_TIMEOUT = 300
_turnstile = asyncio.Semaphore(16)


@dataclass(frozen=True)
class Patience:
    timeout: float = DEFAULT_TIMEOUT
    tries: int = 6
    first_delay: float = 0.5
    # A provider that says when to come back gets more tries, within this many seconds of waiting.
    invited_tries: int = 12
    longest_wait: float = 180


async def call_model(
    model: Model, prompt: Prompt, recording: Recording, patience: Patience
) -> Reply:
    visit = Visit(caller.get(recording.workspace_id), patience.longest_wait)

    async def call() -> Reply:
        async with (
            _cover(model, prompt, recording.payer) as cover,
            gate_of(model.provider).passage(visit),
            worker_limit(),
        ):
            await _wait_to_start()
            return await _try_once(model, prompt, recording, patience.timeout, cover)

    return await with_retries(call, patience)


def _cover(model: Model, prompt: Prompt, payer: Payer) -> AbstractAsyncContextManager[Cover]:
    if not payer.budgets:
        return nullcontext(Cover(ZERO))
    if (amount := most_cost(model, prompt, payer.prices, payer.most_output_tokens)) is None:
        raise CallError(Cause.SETUP, unpriced(model))
    return teller.cover(payer.budgets, amount)


async def with_retries(call: Callable[[], Awaitable[T]], patience: Patience) -> T:
    waited, tries = 0.0, 0
    while True:
        try:
            return await call()
        except GaveUpError:
            raise
        except CallError as error:
            tries += 1
            if error.cause is not Cause.OUTAGE or patience.tries == 1:
                raise
            backoff = patience.first_delay * 2 ** (tries - 1) * random.uniform(0.5, 1)
            # The jitter keeps calls that were refused together from coming back together.
            delay = error.retry_after * random.uniform(1, 1.2) if error.retry_after else backoff
            if tries >= (patience.invited_tries if error.retry_after else patience.tries):
                raise GaveUpError(error.message, f"gave up after {tries} tries") from None
            if waited + delay > patience.longest_wait:
                reason = f"gave up: it would take over {patience.longest_wait:g} s of waiting"
                raise GaveUpError(error.message, reason) from None
        waited += delay
        await asyncio.sleep(delay)


@cache
def worker_limit() -> asyncio.Semaphore:
    # It admits in order of arrival, so a huge run cannot starve a small one.
    return asyncio.Semaphore(settings.WORKER_CONCURRENCY)


async def _wait_to_start() -> None:
    """The loop takes its tasks a step at a time, so in a crowd each call waits for all the rest."""
    async with _turnstile:
        await asyncio.sleep(0)


async def _try_once(
    model: Model, prompt: Prompt, recording: Recording, timeout: float, cover: Cover
) -> Reply:
    from pydantic_ai.direct import model_request
    from pydantic_ai.models import ModelRequestParameters

    tools = ModelRequestParameters(function_tools=prompt.tools) if prompt.tools else None
    span, payer = recording.start_call(model, prompt), recording.payer
    limit = payer.most_output_tokens if payer.budgets else None
    try:
        client = client_for(model)
        span.started_at = timezone.now()  # After the first call's import of the SDK.
        cover.charged = cover.amount  # Until we know better: a lost reply is paid for too.
        async with asyncio.timeout(timeout):
            response = await model_request(
                client,
                prompt.for_client(),
                model_settings={"max_tokens": limit} if limit else None,
                model_request_parameters=tools,
                instrument=False,
            )
    except asyncio.CancelledError:
        span.error = "Cancelled before the reply came."
        raise
    except TimeoutError:
        span.error = f"{model} gave no reply within {timeout:g} s."
        raise CallError(Cause.TIMEOUT, span.error) from None
    except Exception as error:  # An SDK may raise anything at all on a malformed reply.
        failure = explain_failure(model, error)
        span.error = failure.message
        if was_free(error):
            cover.charged = ZERO
        raise failure from None
    finally:
        span.ended_at = timezone.now()
    reply = read_reply(response, span, payer.prices, model.provider)
    if span.cost is not None:
        cover.charged = span.cost
    if limit and cover.charged > cover.amount:
        raise CallError(Cause.SETUP, overspent(model, cover.charged, cover.amount, limit))
    if fault := why_no_answer(model, reply, span.usage, limit):
        if fault.cause is Cause.OUTAGE:
            span.error = fault.message
        elif fault.cause is Cause.REFUSED and not span.has_usage:
            # The library makes a reply of the 400 with which Azure filters a prompt.
            span.error, cover.charged = fault.message, ZERO
        raise fault
    return reply
