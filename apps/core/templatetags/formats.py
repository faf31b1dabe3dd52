"""How figures read on every page. Unknown is a dash, never zero."""

import json
import math
from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

from django import template
from django.utils import dateformat, timezone
from django.utils.html import format_html

from apps.core import text
from apps.core.markdown import render_markdown

register = template.Library()
register.filter("markdown", render_markdown)
register.filter("excerpt", text.excerpt)
register.filter("counted", text.counted)
register.filter("as_uuid", lambda value: UUID(value))

UNKNOWN = "—"


@register.filter
def number(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.0f}"


@register.filter
def money(value: Decimal | float | None) -> str:
    """Cents from a dollar up; below that, enough places to keep three digits."""
    if value is None:
        return UNKNOWN
    if value == 0 or value >= 1:
        return f"${value:,.2f}"
    digits = f"{value:.{2 - math.floor(math.log10(value))}f}"
    return f"${digits[:4]}{digits[4:].rstrip('0')}"


@register.filter
def exact_money(value: Decimal | None) -> str:
    if value is None:
        return UNKNOWN
    whole, _, cents = f"{value.normalize():,f}".partition(".")
    return f"${whole}.{cents:0<2}"


@register.filter
def cost(value: Decimal | float | None, unpriced_calls: int = 0) -> str:
    """With a plus where calls with no price would add to it."""
    if value is None:
        return format_html('<span title="No call has a known price">{}</span>', UNKNOWN)
    if not unpriced_calls:
        return money(value)
    why = f"{text.counted(unpriced_calls, 'call')} with no known price"
    return format_html('{}<span title="{}">+</span>', money(value), why)


@register.filter
def tokens(usage: Any) -> str:
    if not (usage.input_tokens or usage.output_tokens):
        return UNKNOWN
    return f"{number(usage.input_tokens)} → {number(usage.output_tokens)}"


@register.filter
def cut_at(whole: str, length: int) -> str:
    more = len(whole) - length
    return (
        whole
        if more <= 0
        else f"{whole[:length]}\n[Cut here: {more:,} more characters are stored.]"
    )


@register.filter
def points(rate: float | None) -> str:
    """A rate out of 100. Rounding never shows a miss as 100 or a hit as 0."""
    if rate is None:
        return UNKNOWN
    shown = min(max(abs(rate) * 100, 0.1), 99.9) if 1e-9 < abs(rate) < 1 - 1e-9 else abs(rate) * 100
    return f"{'−' if rate < -1e-9 else ''}{shown:.1f}"


@register.filter
def signed_points(rate: float | None) -> str:
    return ("+" if rate and rate > 1e-9 else "") + points(rate)


@register.filter
def percent(rate: float | None) -> str:
    return UNKNOWN if rate is None else f"{points(rate)}%"


@register.filter
def css_percent(rate: float | None) -> str:
    return f"{min(max(rate or 0, 0), 1) * 100:.2f}%"


@register.filter
def score(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:z.2f}".replace("-", "−")


@register.filter
def signed_score(value: float | None) -> str:
    return ("+" if value and value >= 0.005 else "") + score(value)


@register.filter
def p_value(value: float) -> str:
    return "< 0.0001" if value < 0.0001 else f"{value:.{4 if value < 0.06 else 2}f}"


@register.filter
def duration(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60:,} h {minutes % 60} min"


@register.filter
def when(moment: datetime | None) -> str:
    if moment is None:
        return UNKNOWN
    local = timezone.localtime(moment)
    pattern = "j M, H:i" if local.year == timezone.localtime().year else "j M Y, H:i"
    return format_html(
        '<time datetime="{}" title="{} {}">{}</time>',
        local.isoformat(),
        dateformat.format(local, "j M Y, H:i:s"),
        timezone.get_current_timezone_name(),
        dateformat.format(local, pattern),
    )


@register.filter
def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)


@register.filter
def in_words(value: object) -> str:
    """A stored value, without JSON's punctuation where it can do without."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(in_words, value)) or "none"
    return "none" if value in (None, "") else as_text(value)


@register.filter
def pairs(mapping: Mapping[str, object]) -> list[tuple[str, object]]:
    """In a template, `.items` would find a user's own key of that name first."""
    return list(mapping.items())
