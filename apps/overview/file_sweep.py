"""Everything that can name a stored file. A new column that holds one must be added here."""

from collections.abc import Iterator
from typing import Any
from uuid import UUID

from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast

from apps.agents.models import Agent, SkillVersion
from apps.benchmarks.models import Benchmark
from apps.core import unused_files
from apps.core.batches import batched
from apps.core.locks import alone
from apps.datasets.models import Revision
from apps.engine.chat import GIVEN, KEY_PATTERN, WRITTEN
from apps.runs.models import Attempt, Run
from apps.traces.bodies import details_of
from apps.traces.calls import spans_of
from apps.traces.models import Source, Turn

TURNS_AT_ONCE = 100


def sweep_files() -> None:
    with alone("file sweep") as is_alone:
        for workspace_id in unused_files.workspaces_with_files() if is_alone else ():
            unused_files.sweep(workspace_id, _naming(workspace_id))


def _naming(workspace_id: UUID) -> Iterator[str]:
    tasks = Revision.objects.filter(dataset__workspace=workspace_id)
    attempts = Attempt.objects.filter(run__workspace=workspace_id)
    columns: list[tuple[QuerySet[Any], str]] = [
        (tasks.exclude(input_files=[]), "input_files"),
        (tasks.exclude(expected_files=[]), "expected_files"),
        (attempts.filter(output_files__isnull=False), "output_files"),
        (SkillVersion.objects.filter(skill__workspace=workspace_id), "files"),
        # Recorded answers.
        (Agent.objects.filter(workspace=workspace_id), "setup"),
        (Benchmark.objects.filter(workspace=workspace_id), "axis_values"),
        (Run.objects.filter(workspace=workspace_id), "axis_values"),
    ]
    for rows, column in columns:
        yield from rows.values_list(Cast(column, TextField()), flat=True).iterator()
    yield from _in_chats(workspace_id)


def _in_chats(workspace_id: UUID) -> Iterator[str]:
    turns = Turn.objects.filter(
        workspace=workspace_id,
        session__workspace=workspace_id,
        session__source=Source.REAL,
        session__external_id__regex=KEY_PATTERN,
    ).iterator()
    for some in batched(turns, TURNS_AT_ONCE):
        spans = (span for each in spans_of(some).values() for span in each)
        for detail in details_of(span for span in spans if span.parent_id is None).values():
            yield str([detail["attributes"].get(name) for name in (GIVEN, WRITTEN)])
