from collections.abc import Iterator

from apps.accounts.models import Workspace
from apps.core.jobs import ticker
from apps.core.models import Operation, Upload
from apps.core.operations import Progress, operation
from apps.core.uploads import delete_uploads
from apps.traces import intake, removal, rollups

ticker.every(10)(rollups.merge)
ticker.every(60)(removal.remove_expired)


@operation("traces.import")
def import_file(work: Operation) -> Iterator[Progress]:
    upload_id = work.arguments["upload_id"]
    yield from intake.import_file(Workspace.objects.get(id=work.workspace_id), upload_id)
    # The file holds the text as it was before masking.
    delete_uploads(Upload.objects.filter(id=upload_id))
