"""Replaces private text in spans before anything is stored."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import orjson
import regex
from django.utils.crypto import salted_hmac

from apps.core.text import as_text, parse_json
from apps.traces.conventions.names import NAMES
from apps.traces.models import Policy
from apps.traces.otlp.wire import WireSpan
from apps.traces.spans import Span

# By how each begins, which is far quicker to look for than the pattern.
SECRET_KEYS = {
    "sk-": r"(?=(?:proj|svcacct|admin|ant|or|lf)-|[\w-]{0,60}?[A-Za-z\d]{16})[\w-]{20,}",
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
# Text that a program logged may have an escape, such as \\n or %3D, where a word starts.
START = r"(?:(?<![A-Za-z\d])|(?<=\\[nrt])|(?<=%[\dA-Fa-f]{2}))"
SECRET = re.compile(
    START + "(?:[gt](?=sk_))?(?:{})".format("|".join(map("".join, SECRET_KEYS.items()))), re.ASCII
)
SECRET_STARTS = [start.encode() for start in SECRET_KEYS]
EMAIL = regex.compile(
    r"(?V1)[\p{Latin}\d._%+-]{1,64}(?:@|%40)(?:[\p{Latin}\d-]{1,63}+\.){1,8}\p{Latin}{2,24}"
)
CARD = re.compile(
    START + r"(?<!\d\.)[2-6]\d{3}(?:\d{9,15}|([ .\xa0\u202f-])"
    r"(?:\d{4}\1\d{4}\1\d{1,4}|\d{6}\1\d{4,5}))(?![A-Za-z\d])",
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


def _mask_emails(text: str) -> str:
    return EMAIL.sub(partial(_token, "email"), text) if "@" in text or "%40" in text else text


def _mask_cards(text: str) -> str:
    parts, kept_from, position = [], 0, 0
    while match := CARD.search(text, position):
        digits = [int(each) for each in reversed(match[0]) if each.isdecimal()]
        position = match.start() + 1  # A card may start inside a number that is not one.
        if not (sum(digits[::2]) + sum(sum(divmod(2 * each, 10)) for each in digits[1::2])) % 10:
            parts += [text[kept_from : match.start()], _token("card", match)]
            kept_from = position = match.end()
    return "".join([*parts, text[kept_from:]])


class Masker:
    def __init__(self, policy: Policy, known_secrets: Sequence[str] = ()) -> None:
        """The organization's own providers' keys are masked whatever they look like."""
        self.masks_cards = policy.mask_cards
        self.rules: list[Callable[[str], str]] = []
        self.starts = SECRET_STARTS + [orjson.dumps(each)[1:-1] for each in known_secrets]
        if known_secrets:
            known = re.compile("|".join(map(re.escape, known_secrets)))
            self.rules.append(partial(known.sub, partial(_token, "secret")))
        if policy.mask_secrets:
            self.rules.append(partial(SECRET.sub, partial(_token, "secret")))
        self.only_secrets = not (policy.mask_emails or policy.mask_cards or policy.patterns)
        if policy.mask_emails:
            self.rules.append(_mask_emails)
        if policy.mask_cards:
            self.rules.append(_mask_cards)
        for pattern in map(regex.compile, patterns_in(policy.patterns)):
            self.rules.append(
                partial(pattern.sub, partial(_token, "masked"), timeout=PATTERN_SECONDS)
            )

    def mask_span(self, span: WireSpan) -> WireSpan:
        if not self.rules:
            return span
        if self.only_secrets:
            whole = orjson.dumps([span.name, span.detail])
            if not any(start in whole for start in self.starts):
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

    def mask_own_span(self, span: Span) -> None:
        span.detail["attributes"] = self._attributes(span.detail["attributes"])
        span.error = self.mask_text(span.error)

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
            masked = _mask_cards(str(value))
            return value if masked == str(value) else masked
        return value
