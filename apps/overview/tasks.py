from collections.abc import Iterator
from datetime import datetime

from apps.accounts.models import Workspace
from apps.core.jobs import ticker
from apps.core.models import Operation
from apps.core.operations import Progress, operation
from apps.overview import erasure, file_sweep, repricing
from apps.overview.sample import own_address
from apps.overview.sample.removal import delete_removed_sample

ticker.every(2)(delete_removed_sample)
ticker.every(24 * 3600)(own_address.follow)
ticker.every(6 * 3600)(file_sweep.sweep_files)


@operation("erase")
def erase(work: Operation) -> Iterator[Progress]:
    return erasure.erase(Workspace.objects.get(id=work.workspace_id), **work.arguments)


@operation("reprice")
def reprice(work: Operation) -> Iterator[Progress]:
    since = work.arguments["since"] and datetime.fromisoformat(work.arguments["since"])
    return repricing.reprice(Workspace.objects.get(id=work.workspace_id), since)


@operation("sample.finish")
def finish_sample(work: Operation) -> Iterator[Progress]:
    from apps.overview.sample.reviews import finish_sample

    return finish_sample(Workspace.objects.get(id=work.workspace_id))
