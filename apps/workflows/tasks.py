from collections.abc import Iterator

from apps.accounts.models import Workspace
from apps.core.jobs import ticker
from apps.core.models import Operation
from apps.core.operations import Progress, operation
from apps.workflows import discovering, embedder, suggestions, worker

ticker.every(0.5)(worker.file_chats)
ticker.every(5)(worker.tidy)
ticker.every(5)(embedder.check_model)


@operation(suggestions.DISCOVERY)
def discover(work: Operation) -> Iterator[Progress]:
    return discovering.discover(work, Workspace.objects.get(id=work.workspace_id))
