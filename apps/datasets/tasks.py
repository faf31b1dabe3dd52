from collections.abc import Iterator

from apps.core.models import Operation
from apps.core.operations import Progress, operation
from apps.datasets.import_jobs import perform_import


@operation("datasets.import")
def import_file(work: Operation) -> Iterator[Progress]:
    perform_import(work)
    yield from ()
