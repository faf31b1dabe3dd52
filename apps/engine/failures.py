"""Why a model call failed, which decides whether to retry and whom to blame."""

import re
from enum import Enum, auto
from typing import Any

from apps.agents.providers import Model
from apps.core.text import excerpt, storable

GATEWAY_TIMEOUTS = (504, 524)
# By name, since botocore may not be installed.
NEVER_SENT_BY_BOTOCORE = ("EndpointConnectionError", "ConnectTimeoutError", "NoCredentialsError")
# Wrong setups that Bedrock, Gemini, OpenRouter and xAI answer with a plain 400.
WRONG_SETUP = re.compile(
    "on-demand throughput isn|User location is not supported|is not a valid model ID"
    "|Incorrect API key"
)
# Moonshot's type and Z.AI's codes for a spent balance or plan, which both answer with 429.
SPENT = {"exceeded_current_quota_error", "1113", *map(str, range(1308, 1322))} - {"1312"}


class Cause(Enum):
    SETUP = auto()  # A wrong key, an unknown model or a spent quota: every call would fail.
    OUTAGE = auto()  # The provider was busy, down or out of reach: a later call may work.
    TIMEOUT = auto()  # Not retried, since the provider may charge for each try.
    LOST = auto()  # No whole reply, through no fault of the model's. Not retried either.
    REFUSED = auto()  # The provider will not take this one request.


class CallError(Exception):
    def __init__(self, cause: Cause, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.cause, self.message, self.retry_after = cause, message, retry_after


class ThrottledError(CallError):
    """A 429 that is not about a spent quota."""


class GaveUpError(CallError):
    """An outage that has been waited on for long enough."""

    def __init__(self, message: str, reason: str) -> None:
        super().__init__(Cause.OUTAGE, f"{message} ({reason})")


def explain_failure(model: Model, error: Exception) -> CallError:
    said = provider_message(getattr(error, "body", None)) or deepest_message(error)
    status = _status(error)
    cause = _cause(error, status, said)
    what = f"answered {status}" if status else "failed"
    message = f"{model} {what}: {quoted(model, said)}"
    kind = ThrottledError if status == 429 and cause is Cause.OUTAGE else CallError
    return kind(cause, message, getattr(error, "retry_after", None))


def _status(error: BaseException) -> int:
    """A gateway that has already answered 200 puts it in the body."""
    status: int = getattr(error, "status_code", 0)
    match getattr(error, "body", None):
        case {"error": {"code": int(code)}} if not status and 400 <= code < 600:
            return code
    return status


def _cause(error: Exception, status: int, said: str) -> Cause:
    from pydantic_ai import exceptions as kinds

    wrong_setup = (
        kinds.ModelAuthenticationError,
        kinds.ModelNotFoundError,
        kinds.ModelQuotaExceededError,
        kinds.UserError,
        ImportError,
    )
    codes = {str(getattr(error, f"provider_error_{each}", "")) for each in ("type", "code")}
    if isinstance(error, kinds.ContentFilterError):
        return Cause.REFUSED
    if (
        isinstance(error, wrong_setup)
        or status in (401, 402, 404, 405)
        or 300 <= status < 400
        or (status == 400 and WRONG_SETUP.search(said))
        or (status == 429 and codes & SPENT)
    ):
        return Cause.SETUP
    if isinstance(error, kinds.ModelRequestRejectedError):
        return Cause.REFUSED
    passing = (kinds.ModelServerError, kinds.ModelUnavailableError, kinds.ModelRateLimitError)
    if isinstance(error, passing) or status in (408, 409, 429) or status >= 500:
        return Cause.OUTAGE
    if status:
        return Cause.REFUSED
    if isinstance(error, kinds.ModelInvalidResponseError):
        return Cause.LOST
    return Cause.OUTAGE if isinstance(error, kinds.ModelAPIError) else Cause.LOST


def was_free(error: BaseException) -> bool:
    """Whether the request was refused or never arrived. A gateway's timeout says neither."""
    status = _status(error)
    return status not in GATEWAY_TIMEOUTS if status >= 300 else never_arrived(error)


def never_arrived(error: BaseException) -> bool:
    """By the root cause: the transport's `ConnectError` also stands for a dropped connection."""
    from aiohttp import ClientConnectorError, ConnectionTimeoutError

    return (
        isinstance(error, ClientConnectorError | ConnectionTimeoutError)
        or type(error).__name__ in NEVER_SENT_BY_BOTOCORE
        or (error.__cause__ is not None and never_arrived(error.__cause__))
    )


def quoted(model: Model, said: str) -> str:
    return excerpt(storable(model.provider.without_secret(said)), 600)


def provider_message(body: Any) -> str:
    if isinstance(body, dict):
        keys = ("message", "Message", "error", "Error", "detail")
        return next(filter(None, (provider_message(body.get(key)) for key in keys)), "")
    return body if isinstance(body, str) else ""


def deepest_message(error: BaseException) -> str:
    """The SDKs say only "Connection error."; the reason is further down the chain."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    messages = [str(error) or type(error).__name__]
    while error.__cause__:
        error = error.__cause__
        messages.append(str(error))
    last = next(filter(None, reversed(messages)))
    return last if last in messages[0] else f"{messages[0]} {last}"
