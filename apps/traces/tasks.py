from collections.abc import Iterator

from celery import shared_task

from apps.accounts.models import Workspace
from apps.core.jobs import ticker
from apps.core.models import Operation
from apps.core.operations import Progress, operation
from apps.traces import finishing, intake, removal, renaming, rollups

ticker.every(0.5)(finishing.announce_finished)
ticker.every(1)(rollups.merge)
ticker.every(3600)(removal.remove_expired)
operation(renaming.RENAMING)(renaming.rename_in_batches)


@shared_task(name="traces.remove_expired")
def remove_expired() -> None:
    removal.remove_expired()


@operation("traces.import")
def import_file(work: Operation) -> Iterator[Progress]:
    return intake.import_file(Workspace.objects.get(id=work.workspace_id), **work.arguments)
