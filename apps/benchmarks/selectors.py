from collections.abc import Iterable

from apps.accounts.models import Workspace, WorkspaceQuerySet
from apps.benchmarks.models import Benchmark
from apps.datasets.models import Dataset


def benchmarks(workspaces: Workspace | Iterable[Workspace]) -> WorkspaceQuerySet[Benchmark]:
    return Benchmark.objects.within(workspaces).filter(archived_at=None)


def datasets_of(benchmark: Benchmark) -> list[Dataset]:
    return [link.dataset for link in benchmark.links.select_related("dataset")]


def usual_judge_model(workspace: Workspace) -> str:
    """That of the latest evaluation that has one."""
    judged = benchmarks(workspace).exclude(judge_model="").order_by("-created_at")
    return judged.values_list("judge_model", flat=True).first() or ""
