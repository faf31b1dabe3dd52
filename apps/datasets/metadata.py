"""Tasks' metadata: its keys, their values, and filtering by them."""

import random
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice

from django.db.models import (
    Count,
    Func,
    Q,
    QuerySet,
    TextField,
    Value,
)
from django.db.models.functions import Coalesce
from django.db.models.lookups import In

from apps.core.subqueries import select_from
from apps.datasets.models import Revision, RevisionQuerySet
from apps.datasets.selectors import span_of

SAMPLED_FOR_KEYS = 300
SAMPLED_FOR_VALUES = 2000


def metadata_value(key: str) -> Func:
    """As text, and empty if it has none."""
    # Django's own key lookups would read `a__b` as a path and `0` as an index.
    text = Func(
        "metadata", Value(key), function="jsonb_extract_path_text", output_field=TextField()
    )
    return Coalesce(text, Value(""), output_field=TextField())


def with_metadata(conditions: Iterable[str]) -> Q:
    """Each is `key=value`, or `key=` for none. A key's values are alternatives."""
    wanted: dict[str, list[str]] = defaultdict(list)
    for condition in islice(conditions, 20):
        key, _, value = condition.partition("=")
        wanted[key].append(value)
    return Q(*(In(metadata_value(key), values) for key, values in wanted.items()))


def metadata_keys(tasks: QuerySet[Revision]) -> list[str]:
    """The commonest first."""
    query = """SELECT key FROM result, jsonb_object_keys(metadata) key
        GROUP BY key ORDER BY count(*) DESC, key LIMIT 200"""
    return [key for (key,) in select_from(tasks.values("metadata"), query)]


def sampled_keys(tasks: RevisionQuerySet) -> list[str]:
    """Of the first and the last tasks, which is quick at any size."""
    ends = (tasks.order_by(order)[:SAMPLED_FOR_KEYS] for order in ("position", "-position"))
    return list(dict.fromkeys(key for end in ends for key in metadata_keys(end)))


def sample_of(tasks: RevisionQuerySet) -> RevisionQuerySet:
    """From all over, since files are often sorted. The same each time."""
    first, last = span_of(tasks)
    positions = random.Random(0).choices(range(first, last + 1), k=SAMPLED_FOR_VALUES)
    return tasks.filter(position__any=positions)


def metadata_values(tasks: RevisionQuerySet, key: str) -> list[tuple[str, int]]:
    values = tasks.values(value=metadata_value(key)).annotate(tasks=Count("*"))
    return list(values.order_by("-tasks", "value").values_list("value", "tasks")[:50])
