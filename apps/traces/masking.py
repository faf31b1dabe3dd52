"""Replaces private text in spans before anything is stored."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import orjson
import regex
from django.utils.crypto import salted_hmac

from apps.core.text import as_text, parse_json
from apps.traces.conventions.names import NAMES
from apps.traces.models import Policy
from apps.traces.otlp.wire import WireSpan

# By how each begins, which is far quicker to look for than the pattern.
SECRET_KEYS = {
    "sk-": r"(?=[\w-]{0,200}?[A-Z\d])[\w-]{20,}",  # OpenAI, Anthropic, OpenRouter, Langfuse
    "sk_": r"(?:live_|test_)?[A-Za-z\d]\w{19,}",  # Stripe; after g or t, Groq's and our own
    "AIza": r"[\w-]{35}",
    "AKIA": r"[A-Z\d]{16}",
    "ASIA": r"[A-Z\d]{16}",
    "ABSK": r"[A-Za-z\d+/]{40,}=*",
    "hf_": r"[A-Za-z\d]{30,}",
    "xai-": r"[A-Za-z\d]{40,}",
    "ghp_": r"[A-Za-z\d]{36,}",
    "github_pat_": r"\w{40,}",
    "xox": r"[abprs]-[A-Za-z\d-]{20,}",
}
SECRET = re.compile(
    r"(?:(?<![A-Za-z\d])|(?<=\\[nrt]))(?:[gt](?=sk_))?(?:{})".format(
        "|".join(start + rest for start, rest in SECRET_KEYS.items())
    ),
    re.ASCII,
)
SECRET_STARTS = [start.encode() for start in SECRET_KEYS]
EMAIL = regex.compile(
    r"(?V1)(?<![\p{Latin}\d._%+-])[\p{Latin}\d._%+-]{1,64}+@(?:[\p{Latin}\d-]{1,63}+\.){1,8}\p{Latin}{2,24}"
)
CARD = re.compile(
    r"(?<![A-Za-z\d])(?<!\d\.)[2-6]\d{3}"
    r"(?:\d{9,15}|([ .-])\d{4}\1\d{4}\1\d{1,4}|([ .-])\d{6}\2\d{4,5})(?![A-Za-z\d])",
    re.ASCII,
)
PATTERN_SECONDS = 1
# Masking these would unprice the call.
NEVER_MASKED = frozenset(
    name
    for field, names in NAMES.items()
    if field.endswith(("model", "_tokens", "cost", "_details")) or field in ("kind", "provider")
    for name in names
)


def patterns_in(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


def _token(kind: str, match: Any) -> str:
    """The same text always gives the same token, so that masked ids still tell users apart."""
    if not match[0]:
        return ""
    digest = salted_hmac("masked text", match[0], algorithm="sha256").hexdigest()[:12]
    return f"[{kind}:{digest.translate(str.maketrans('0123456789', 'ghijklmnop'))}]"


def _card_token(match: re.Match[str]) -> str:
    digits = [int(each) for each in reversed(match[0]) if each.isdecimal()]
    checksum = sum(digits[::2]) + sum(sum(divmod(2 * each, 10)) for each in digits[1::2])
    return match[0] if checksum % 10 else _token("card", match)


class Masker:
    def __init__(self, policy: Policy) -> None:
        self.masks_cards = policy.mask_cards
        self.rules: list[Callable[[str], str]] = []
        if policy.mask_secrets:
            self.rules.append(partial(SECRET.sub, partial(_token, "secret")))
        self.only_secrets = not (policy.mask_emails or policy.mask_cards or policy.patterns)
        if policy.mask_emails:
            self.rules.append(partial(EMAIL.sub, partial(_token, "email")))
        if policy.mask_cards:
            self.rules.append(partial(CARD.sub, _card_token))
        for pattern in map(regex.compile, patterns_in(policy.patterns)):
            self.rules.append(
                partial(pattern.sub, partial(_token, "masked"), timeout=PATTERN_SECONDS)
            )

    def mask_span(self, span: WireSpan) -> WireSpan:
        if not self.rules:
            return span
        if self.only_secrets:
            whole = orjson.dumps([span.name, span.detail])
            if not any(start in whole for start in SECRET_STARTS):
                return span
        detail = dict(span.detail)
        for part in ("attributes", "resource"):
            if part in detail:
                detail[part] = self._attributes(detail[part])
        if "message" in detail:
            detail["message"] = self.mask_text(detail["message"])
        if "events" in detail:
            detail["events"] = [
                e
                | {
                    "name": self.mask_text(e["name"]),
                    "attributes": self._attributes(e["attributes"]),
                }
                for e in detail["events"]
            ]
        return span._replace(name=self.mask_text(span.name), detail=detail)

    def mask_text(self, text: str) -> str:
        try:
            for rule in self.rules:
                text = rule(text)
        except TimeoutError:
            return "[masked whole: a pattern took too long on this text]"
        return text

    def _attributes(self, attributes: dict[str, Any]) -> dict[str, Any]:
        return {
            name: value if name in NEVER_MASKED else self._value(value)
            for name, value in attributes.items()
        }

    def _value(self, value: Any) -> Any:
        if isinstance(value, str):
            # In JSON text, an escape would hide a match and a careless one would break the syntax.
            if (parsed := parse_json(value)) is value:
                return self.mask_text(value)
            masked = self._value(parsed)
            return value if masked == parsed else as_text(masked)
        if isinstance(value, dict):
            return {self.mask_text(key): self._value(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self._value(each) for each in value]
        if self.masks_cards and isinstance(value, int):
            masked = CARD.sub(_card_token, str(value))
            return value if masked == str(value) else masked
        return value
