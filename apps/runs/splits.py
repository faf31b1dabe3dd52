"""A run's pass rates for each value of one metadata column."""

from functools import reduce
from operator import or_
from typing import Self

from apps.core.api import Schema
from apps.core.subqueries import select_from
from apps.datasets.metadata import metadata_value, sampled_keys
from apps.runs.keeping import kept_for
from apps.runs.models import Run
from apps.runs.pairs import Side
from apps.runs.results import Counts, Interval
from apps.runs.samples import Sample
from apps.runs.sheets import sheet_of

MOST_GROUPS = 50
GROUPS = f"""SELECT value, count(*), count(*) OVER (), array_agg(id) FROM result
    GROUP BY value ORDER BY count(*) DESC, value LIMIT {MOST_GROUPS}"""


class ValueCounts(Counts):
    label: str
    interval: Interval | None

    @classmethod
    def of(cls, side: Side, sample: Sample) -> Self:
        return cls(label=side.label, interval=sample.interval(), **vars(sample.counts))


class Group(Schema):
    value: str
    task_count: int
    values: list[ValueCounts]

    @property
    def differences(self) -> list[tuple[ValueCounts, float | None]]:
        """Each value, with its gain in pass rate over the first."""
        first, *others = self.values
        base = first.pass_rate
        gains = (
            None if base is None or e.pass_rate is None else e.pass_rate - base for e in others
        )
        return [(first, None), *zip(others, gains, strict=True)]


class Split(Schema):
    key: str
    groups: list[Group]
    group_count: int


def keys_of(run: Run) -> list[str]:
    return list(
        dict.fromkeys(
            key for version in run.versions.all() for key in sampled_keys(version.tasks())
        )
    )


def split(run: Run, key: str) -> Split:
    """The largest groups. It gives no verdicts: among many groups, some differ by chance."""
    tasks = reduce(or_, (version.tasks() for version in run.versions.all()))
    rows = select_from(tasks.values("id", value=metadata_value(key)), GROUPS)
    # The values themselves are read afresh, since they can be erased.
    state = ("split", key, [row[:2] for row in rows])
    counts = kept_for([run], state, lambda: _counts(run, [row[3] for row in rows]))
    groups = [
        Group(value=row[0], task_count=row[1], values=values)
        for row, values in zip(rows, counts, strict=True)
    ]
    groups.sort(key=lambda each: (-each.task_count, each.value))
    return Split(key=key, groups=groups, group_count=rows[0][2])


def _counts(run: Run, groups: list[list[int]]) -> list[list[ValueCounts]]:
    """Of each group of revisions."""
    sheet, sides = sheet_of(run), [Side.of(run, value) for value in range(len(run.specs))]
    number_of = dict(zip(sheet.revisions, sheet.numbers, strict=True))
    parts = (sheet.only([number_of[each] for each in group]) for group in groups)
    return [
        [ValueCounts.of(side, Sample(run, part, side.cells)) for side in sides] for part in parts
    ]
