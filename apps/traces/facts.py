"""The rows that a report adds up, as SQL: each has a time `at`, a group `grp` and the measures."""

from apps.core.subqueries import Sql, sql_of
from apps.traces import rollups
from apps.traces.conditions import NO_WORKFLOW, TURN_COLUMNS, WORKFLOW
from apps.traces.filters import TraceFilter
from apps.traces.models import UNCLASSIFIED, Label

NO_GROUP = "''::text"
# A row `w` for each workflow of a session, or one of nulls if it is in none.
JOIN_WORKFLOWS = f"""LEFT JOIN {Label._meta.db_table} w
    ON w.session_id = {{session}} AND w.kind = '{WORKFLOW}' AND w.ref <> '{UNCLASSIFIED}'"""


def from_rollups(wanted: TraceFilter, split: str, *, counts_calls: bool) -> Sql | None:
    """None if the rollups do not hold the answer."""
    dimension = _dimension(wanted, split, counts_calls=counts_calls)
    if (
        dimension is None
        or wanted.query
        or not wanted.reach.is_whole
        or not wanted.period.fits_rollups
        or any(each.operator != "eq" or not each.value for each in wanted.conditions)
    ):
        return None
    rows = wanted.rollups(dimension)
    for field in (dimension, *rollups.COLUMNS):
        if values := wanted.values_of(field):
            rows = rows.filter(**{f"{rollups.column_of(field)}__in": values})
    group = rollups.column_of(split) if split else NO_GROUP
    source, parameters = sql_of(rows)
    return Sql(f"SELECT {group} AS grp, * FROM ({source}) rollups", parameters)


def _dimension(wanted: TraceFilter, split: str, *, counts_calls: bool) -> str | None:
    """That of the rollups which serve the split and every condition, if any do."""
    fields = {split, *(each.field for each in wanted.conditions)} - {"", *rollups.COLUMNS}
    if counts_calls:
        fields.add("model")
    if len(fields) > 1 or not fields.issubset(rollups.DIMENSIONS):
        return None
    # A turn has a row for each of its tags, and none of them says which others it has.
    tags = wanted.values_of("tag")
    if len(tags) > 1 or (tags and split == "tag"):
        return None
    return fields.pop() if fields else ""


def from_turns(wanted: TraceFilter, split: str, *, counts_calls: bool) -> Sql:
    turns = sql_of(wanted.turns())
    group, joined, parameters = NO_GROUP, "", list(turns.parameters)
    if split == "model":
        group = "c.model"
    elif split in TURN_COLUMNS:
        group = f"t.{TURN_COLUMNS[split]}"
    elif split == WORKFLOW:
        group = f"coalesce(w.name, '{NO_WORKFLOW}')"
        joined = JOIN_WORKFLOWS.format(session="t.session_id")
    elif split == "tag":
        group, joined = "tag", f"CROSS JOIN LATERAL ({rollups.TAGS}) tags"
    elif split:
        # A turn counts under only the first value of a metadata key, found by bisection.
        first = 't.facets[width_bucket(key COLLATE "C", t.facets) + 1]'
        group = f"CASE WHEN starts_with({first}, key) THEN substr({first}, length(key) + 1) END"
        joined = "CROSS JOIN (SELECT %s::text AS key) metadata"
        parameters.append(f"{split}=")
    if counts_calls:
        joined += f" {rollups.JOIN_CALLS}"
    if models := wanted.values_of("model"):
        joined += " AND c.model = ANY(%s)"
        parameters.append(models)
    measures = rollups.OF_CALL if counts_calls else rollups.OF_TURN
    columns = ", ".join(f"{sql} AS {name}" for name, sql in measures.items())
    select = f"SELECT t.started_at AS at, coalesce({group}, '') AS grp, {columns}"
    return Sql(f"{select} FROM ({turns.text}) t {joined}", parameters)
