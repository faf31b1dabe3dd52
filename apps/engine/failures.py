"""Why a model call failed, which decides whether to retry and whom to blame."""

from enum import Enum, auto
from typing import Any

from apps.agents.providers import Model
from apps.core.text import excerpt, storable

GATEWAY_TIMEOUTS = (504, 524)


class Cause(Enum):
    SETUP = auto()  # A wrong key, an unknown model or a spent quota: every call would fail.
    OUTAGE = auto()  # The provider was busy, down or out of reach: a later call may work.
    TIMEOUT = auto()  # Not retried, since the provider may charge for each try.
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
    from pydantic_ai import exceptions as kinds

    status: int = getattr(error, "status_code", 0)
    wrong_setup = (
        kinds.ModelAuthenticationError,
        kinds.ModelNotFoundError,
        kinds.ModelQuotaExceededError,
        kinds.UserError,
        ImportError,
    )
    if isinstance(error, kinds.ContentFilterError):
        cause = Cause.REFUSED
    elif isinstance(error, wrong_setup) or status in (401, 402, 404, 405) or 300 <= status < 400:
        cause = Cause.SETUP
    elif isinstance(error, kinds.ModelRequestRejectedError | kinds.ModelInvalidResponseError):
        cause = Cause.REFUSED
    elif isinstance(error, kinds.ModelAPIError) and (status in (0, 408, 409, 429) or status >= 500):
        cause = Cause.OUTAGE
    else:
        cause = Cause.REFUSED

    said = _provider_message(getattr(error, "body", None)) or deepest_message(error)
    said = model.provider.without_secret(said)
    what = f"answered {status}" if status else "failed"
    message = f"{model} {what}: {excerpt(storable(said), 600)}"
    kind = ThrottledError if status == 429 and cause is Cause.OUTAGE else CallError
    return kind(cause, message, getattr(error, "retry_after", None))


def was_free(error: BaseException) -> bool:
    """Whether the request was refused or never arrived. A gateway's timeout says neither."""
    from aiohttp import ClientConnectorError, ConnectionTimeoutError

    if isinstance(error, ClientConnectorError | ConnectionTimeoutError):
        return True
    if (status := getattr(error, "status_code", 0)) >= 300:
        return status not in GATEWAY_TIMEOUTS
    return error.__cause__ is not None and was_free(error.__cause__)


def _provider_message(body: Any) -> str:
    if isinstance(body, dict):
        keys = ("message", "Message", "error", "Error", "detail")
        return next(filter(None, (_provider_message(body.get(key)) for key in keys)), "")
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
