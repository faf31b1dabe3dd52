from uuid import UUID

from django.db.models import F
from ninja import Query

from apps.accounts.api_access import ApiRequest, idempotent
from apps.benchmarks import selectors, services
from apps.benchmarks.models import Benchmark
from apps.benchmarks.schemas import BenchmarkIn, BenchmarkOut, LinkOut
from apps.core.api import router
from apps.datasets.selectors import datasets
from apps.datasets.tagging import WorkflowScope

reads, writes = router("Evaluations"), router("Evaluations")


@reads.get("/benchmarks", response=list[BenchmarkOut])
def list_benchmarks(request: ApiRequest, scope: Query[WorkflowScope]) -> list[BenchmarkOut]:
    found = selectors.benchmarks(scope.workspaces(request.auth))
    found = found.filter(scope.holds(request.auth, "links__dataset")).distinct().order_by("-id")
    org_id = request.auth.organization.id
    return [BenchmarkOut.of(each, org_id) for each in selectors.with_workflows(list(found))]


@reads.get("/benchmarks/{evaluation_id}", response=BenchmarkOut)
def get_benchmark(request: ApiRequest, evaluation_id: UUID) -> BenchmarkOut:
    benchmark = selectors.benchmarks(request.auth.workspaces).find(evaluation_id)
    return BenchmarkOut.of(benchmark, request.auth.organization.id)


@reads.get("/benchmarks/{evaluation_id}/datasets", response=list[LinkOut])
def list_benchmark_datasets(request: ApiRequest, evaluation_id: UUID) -> object:
    benchmark = selectors.benchmarks(request.auth.workspaces).find(evaluation_id)
    links = benchmark.links.filter(dataset__archived_at=None)
    return list(links.annotate(evaluation_id=F("benchmark_id")))


@writes.post("/benchmarks", response={201: BenchmarkOut})
@idempotent
def create_benchmark(request: ApiRequest, body: BenchmarkIn) -> BenchmarkOut:
    """The evaluation goes into the workspace of its datasets."""
    first = datasets(request.auth.workspaces).find(body.dataset_ids[0])
    benchmark = services.save_benchmark(
        benchmark=Benchmark(workspace=first.workspace), design=body.design(body.dataset_ids)
    )
    return BenchmarkOut.of(benchmark, request.auth.organization.id)
