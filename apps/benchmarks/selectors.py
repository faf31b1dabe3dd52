from collections.abc import Iterable

from apps.accounts.models import Workspace, WorkspaceQuerySet
from apps.benchmarks.models import Benchmark
from apps.datasets.models import Dataset


def benchmarks(workspaces: Workspace | Iterable[Workspace]) -> WorkspaceQuerySet[Benchmark]:
    return Benchmark.objects.within(workspaces).filter(archived_at=None)


def datasets_of(benchmark: Benchmark) -> list[Dataset]:
    return [link.dataset for link in benchmark.links.select_related("dataset")]
