from collections.abc import Iterable, Sequence

from django.db.models import prefetch_related_objects

from apps.accounts.models import Workspace, WorkspaceQuerySet
from apps.benchmarks.models import Benchmark
from apps.datasets.models import Dataset
from apps.datasets.tagging import their_workflows
from apps.workflows.models import Workflow


def benchmarks(workspaces: Workspace | Iterable[Workspace]) -> WorkspaceQuerySet[Benchmark]:
    return Benchmark.objects.within(workspaces).filter(archived_at=None)


def datasets_of(benchmark: Benchmark) -> list[Dataset]:
    return [link.dataset for link in benchmark.links.select_related("dataset")]


def with_workflows(found: Sequence[Benchmark]) -> Sequence[Benchmark]:
    """Fetches the workflows of them all at once."""
    prefetch_related_objects(found, their_workflows("links__dataset__"))
    return found


def workflows_of(benchmark: Benchmark) -> list[Workflow]:
    """An evaluation belongs to its datasets' workflows."""
    with_workflows([benchmark])
    datasets = (link.dataset for link in benchmark.links.all())
    return list(dict.fromkeys(each for dataset in datasets for each in dataset.workflows.all()))


def usual_judge_model(workspace: Workspace) -> str:
    """That of the latest evaluation that has one."""
    judged = benchmarks(workspace).exclude(judge_model="").order_by("-created_at")
    return judged.values_list("judge_model", flat=True).first() or ""
