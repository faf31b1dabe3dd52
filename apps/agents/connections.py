"""Which addresses an agent may call, and the secret headers that go to them."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError

from apps.accounts.actors import Actor
from apps.accounts.services import switches
from apps.core.addresses import validate_address

Headers = Mapping[str, str]
HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]{1,100}")
HEADER_VALUE = re.compile(r"[!-~]([ -~]{0,8000}[!-~])?")
SET_BY_US = {"host", "connection", "content-length", "transfer-encoding", "traceparent"}
MOST_HEADERS = 20


def check_new_address(actor: Actor, url: str) -> None:
    validate_address(url)
    if "\\" in url:  # HTTP clients disagree on whether it ends the host.
        raise ValidationError("An address has no backslash.")
    allowed = map(_origin, switches().allowed_addresses.split())
    if not (actor.user.is_deployment_admin or _origin(url) in allowed):
        raise ValidationError(
            f"The deployment's administrator must first allow {urlsplit(url).netloc}, "
            "under Settings, Deployment."
        )


def check_headers(headers: Headers) -> None:
    """No refusal quotes what was typed: even a name may be a key pasted in the wrong place."""
    if len(headers) > MOST_HEADERS:
        raise ValidationError(f"Give at most {MOST_HEADERS} headers.")
    for number, (name, value) in enumerate(headers.items(), 1):
        if not (HEADER_NAME.fullmatch(name) and HEADER_VALUE.fullmatch(value)):
            raise ValidationError(
                f"Header {number} needs a name with no spaces and a value, both in plain ASCII."
            )
        if name.lower() in SET_BY_US:
            raise ValidationError(f"Evals sets the {name.lower()} header itself.")


def _origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
