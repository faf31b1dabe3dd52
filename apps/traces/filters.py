"""Which sessions and turns someone is asking about. Pages and the API share it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Self
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db import connection
from django.db.models import BooleanField, Func, Min, Q, QuerySet, Value
from django.http import QueryDict

from apps.accounts.models import Workspace
from apps.core.errors import ApiError
from apps.traces import rollups, words
from apps.traces.conditions import MOST_CONDITIONS, Condition, all_of
from apps.traces.models import Call, Rollup, Session, Source, Turn, Words
from apps.traces.periods import PRESETS, Period
from apps.traces.reach import Reach
from apps.traces.summaries import session_id_of

LONGEST_QUERY = 500
# Up to this many matches, a search starts from the word index; beyond it, from the newest rows.
FEW_MATCHES = 4000
WORDS = Words._meta.db_table
ANY_SOURCE = "all"


@dataclass(frozen=True)
class TraceFilter:
    reach: Reach
    period: Period
    query: str = ""
    conditions: Sequence[Condition] = ()
    source: str = Source.REAL
    reads_all: bool = False  # For a sum over every match, as against a page of them.

    def __post_init__(self) -> None:
        if len(self.conditions) > MOST_CONDITIONS:
            raise ValidationError(f"Use at most {MOST_CONDITIONS} filters.")
        if len(self.query) > LONGEST_QUERY:
            raise ValidationError(f"A search has at most {LONGEST_QUERY} characters.")
        if self.source not in (*Source.values, ANY_SOURCE):
            raise ValidationError(f"The source is one of {', '.join(Source.values)} or all.")
        if self.query and not words.as_query(self.query):
            message = "A search needs a letter or a digit."
            raise ApiError(400, message, "SEARCH_NOT_TOKENIZABLE", parameter="query")

    @classmethod
    def from_page(cls, reach: Reach, given: QueryDict, *, default: str) -> Self:
        (workspace,) = reach.workspaces
        values = {
            name: str(given.get(name, "")) for name in ("from", "to", "period", "q", "source")
        }
        if values["from"] or values["to"]:
            period = Period.between(
                values, earliest=None if values["from"] else _earliest(workspace)
            )
        else:
            preset = values["period"] if values["period"] in PRESETS else default
            period = Period.named(
                preset, earliest=_earliest(workspace) if preset == "all" else None
            )
        conditions = list(dict.fromkeys(map(Condition.parse, given.getlist("f"))))
        return cls(reach, period, values["q"].strip(), conditions, values["source"] or Source.REAL)

    @property
    def workspaces(self) -> list[Workspace]:
        return self.reach.workspaces

    @property
    def scope(self) -> Q:
        scope = Q(workspace__in=self.workspaces)
        return scope if self.source == ANY_SOURCE else scope & Q(source=self.source)

    def during(self, start: str, end: str | None = None) -> Q:
        during = Q((f"{end or start}__gte", self.period.since))
        return during & Q((f"{start}__lt", self.period.until)) if self.period.until else during

    def sessions(self) -> QuerySet[Session]:
        """Those that were going on at any time in the period."""
        found = self.reach.sessions().filter(self.scope, self.during("started_at", "ended_at"))
        return found.filter(all_of(self.conditions, "id"), self._search("id"))

    def turns(self) -> QuerySet[Turn]:
        return self._turns_of_any_time().filter(self.during("started_at"))

    def _turns_of_any_time(self) -> QuerySet[Turn]:
        conditions = all_of(self.conditions, "session_id")
        return self.reach.turns().filter(self.scope, conditions, self._search("session_id"))

    def model_calls(self) -> QuerySet[Call]:
        calls = Call.objects.filter(self.during("started_at"), is_model_call=True)
        calls = calls.filter(workspace__in=self.workspaces, turn__in=self._turns_of_any_time())
        return calls.filter(model__in=models) if (models := self.values_of("model")) else calls

    def rollups(self, dimension: str) -> QuerySet[Rollup]:
        """Of the period, whatever the conditions and the search."""
        rows = rollups.between(self.period.starts, self.period.until)
        return rows.filter(self.scope, dimension=dimension)

    def values_of(self, field: str) -> list[str]:
        return [
            each.value for each in self.conditions if (each.field, each.operator) == (field, "eq")
        ]

    def _search(self, session: str) -> Q:
        """Sessions with a turn that says every word, or that the query is the id of."""
        if not self.query:
            return Q()
        matches, named = self._matches
        if matches is not None:
            found = Q((f"{session}__any", [*matches, *named]))
        else:
            says = Says(
                session,
                Value(words.as_query(self.query)),
                fence="" if self.reads_all else "OFFSET 0",
            )
            found = Q(says) | Q((f"{session}__any", named)) if named else Q(says)
        # Only real work is indexed. The rest is found by how it starts.
        return found if self.source == Source.REAL else found | Q(title__icontains=self.query)

    @cached_property
    def _matches(self) -> tuple[list[UUID] | None, list[UUID]]:
        """The sessions that say the words (None if they are common), and those it names."""
        named = [session_id_of(workspace.id, self.query) for workspace in self.workspaces]
        with suppress(ValueError):
            given = UUID(self.query)
            traced = Turn.objects.within(self.workspaces).filter(trace_id=given)
            named += [given, *traced.values_list("session_id", flat=True)]
        with connection.cursor() as cursor:
            cursor.execute(
                f"""WITH found AS MATERIALIZED (
                        SELECT session_id FROM {WORDS} WHERE words @@ %s::tsquery)
                    SELECT CASE WHEN count(*) < %s
                        THEN coalesce(array_agg(DISTINCT session_id), '{{}}') END
                    FROM (SELECT * FROM found LIMIT %s) first""",
                [words.as_query(self.query), FEW_MATCHES, FEW_MATCHES],
            )
            (matches,) = cursor.fetchone()
        # An OR keeps the planner from making a join of a common word, so name only what exists.
        if matches is None and not Session.objects.filter(id__any=named).exists():
            return None, []
        return matches, named


class Says(Func):
    """Of a session's id and a query. A `fence` stops the planner gathering every match first."""

    output_field = BooleanField()
    template = (
        f"EXISTS (SELECT FROM {WORDS} said WHERE said.session_id = %(expressions)s::tsquery "
        "%(fence)s)"
    )
    arg_joiner = " AND words @@ "


def _earliest(workspace: Workspace) -> datetime | None:
    days = rollups.of_all_time().filter(workspace=workspace, source__in=Source.values, dimension="")
    earliest: datetime | None = days.aggregate(first=Min("at"))["first"]
    return earliest
