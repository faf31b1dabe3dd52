"""A stretch of time, and its buckets in the reader's time zone."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property
from typing import Self

from django.core.exceptions import ValidationError
from django.utils import dateformat, timezone

from apps.core.days import midnight

QUARTER, HOUR, DAY = timedelta(minutes=15), timedelta(hours=1), timedelta(days=1)
WEEK = 7 * DAY
PRESETS = {"24h": "24 hours", "7d": "7 days", "30d": "30 days", "90d": "90 days", "all": "All time"}
MOST_BUCKETS = 100
YEARS = range(1971, 9000)
LONGEST_SHIFT = 365_000 * DAY  # Much further back, there are no dates.


def read_time(text: str, *, is_end: bool = False) -> datetime:
    """ISO 8601. With no zone it is the reader's, and a bare date as an end includes that day."""
    text = text.strip()
    with suppress(ValueError):
        if (day := date.fromisoformat(text)).year in YEARS:
            return midnight(day + DAY * is_end)
    with suppress(ValueError):
        # An unescaped + in an address arrives as a space.
        moment = datetime.fromisoformat(text[:16] + text[16:].replace(" ", "+"))
        if moment.year in YEARS:
            return moment if moment.tzinfo else timezone.make_aware(moment)
    raise ValidationError(f"“{text[:40]}” is not a date, such as 2027-01-31 or 2027-01-31T09:00Z.")


@dataclass(frozen=True)
class Period:
    since: datetime
    until: datetime | None = None  # Open, so that a sender whose clock runs ahead still shows.
    preset: str = ""

    @classmethod
    def named(cls, preset: str, *, earliest: datetime | None = None) -> Self:
        now = timezone.localtime()
        if preset == "24h":
            hour = now.replace(minute=0, second=0, microsecond=0)
            return cls(hour.astimezone(UTC) - 23 * HOUR, None, preset)
        if preset == "all":
            return cls(midnight(timezone.localdate(min(earliest or now, now))), None, preset)
        return cls(midnight(now.date() - DAY * (int(preset[:-1]) - 1)), None, preset)

    @classmethod
    def between(cls, given: Mapping[str, str], *, earliest: datetime | None = None) -> Self:
        until = read_time(given["to"], is_end=True) if given.get("to") else None
        since = read_time(given["from"]) if given.get("from") else None
        if since and until and until <= since:
            raise ValidationError("The period ends before it starts.")
        if since is None:
            known = filter(None, (earliest, until and until - DAY))
            since = cls.named("all", earliest=min(known, default=None)).since
        return cls(since, until)

    @cached_property
    def end(self) -> datetime:
        return self.until or max(timezone.now(), self.since + QUARTER)

    @property
    def fits_rollups(self) -> bool:
        moments = filter(None, (self.since, self.until))
        return all(moment.timestamp() % QUARTER.seconds == 0 for moment in moments)

    def previous(self) -> "Period":
        """As long, and cut at the same time of day, so that a morning is not set against a day."""
        shift = DAY * math.ceil((self.end - self.since) / DAY)
        end = timezone.localtime(self.end) - shift
        since = timezone.localtime(self.since) - min(shift, LONGEST_SHIFT)
        return Period(since, end + (self.since - end) % QUARTER)

    @cached_property
    def step(self) -> timedelta:
        length = self.end - self.since
        if length <= 2 * DAY:
            return QUARTER if length <= 3 * HOUR else HOUR
        if length <= MOST_BUCKETS * DAY:
            return DAY
        return WEEK * math.ceil(length / (MOST_BUCKETS * WEEK))

    @cached_property
    def starts(self) -> list[datetime]:
        """Where each bucket starts. A day is a calendar day, however long clock changes make it."""
        starts, day = [self.since.astimezone(UTC)], timezone.localdate(self.since)
        while True:
            following = (
                midnight(day := day + self.step) if self.step >= DAY else starts[-1] + self.step
            )
            if following >= self.end:
                return starts
            starts.append(following.astimezone(UTC))

    @property
    def labels(self) -> list[str]:
        pattern = "j M, H:i" if self.step < DAY else "j M" if self.step == DAY else "j M Y"
        return [dateformat.format(timezone.localtime(start), pattern) for start in self.starts]

    @property
    def step_name(self) -> str:
        names = {QUARTER: "15 minutes", HOUR: "hour", DAY: "day", WEEK: "week"}
        return names.get(self.step, f"{self.step.days // 7} weeks")

    def __str__(self) -> str:
        if self.preset:
            return PRESETS[self.preset] if self.preset == "all" else f"Last {PRESETS[self.preset]}"
        since, end = timezone.localtime(self.since), timezone.localtime(self.end)
        if since.time() == time() and (end.time() == time() or not self.until):
            ends = (
                dateformat.format(each, "j M Y") for each in (since, end - timedelta.resolution)
            )
        else:
            ends = (dateformat.format(each, "j M Y, H:i") for each in (since, end))
        return " to ".join(dict.fromkeys(ends))
