from collections.abc import Collection, Iterable
from uuid import UUID

from apps.core.bulk import copy_rows
from apps.traces.models import Label, Turn

COLUMNS = ("workspace", "session", "turn", "kind", "ref", "name", "value")


def relabel(
    turns: Collection[Turn], kind: str, ref: UUID, name: str, values: Iterable[tuple[Turn, str]]
) -> None:
    """Replaces one thing's labels on locked turns."""
    Label.objects.filter(
        session_id__any=[each.session_id for each in turns],
        turn_id__any=[each.id for each in turns],
        kind=kind,
        ref=ref,
    ).delete()
    rows = [
        (turn.workspace_id, turn.session_id, turn.id, kind, ref, name, value)
        for turn, value in values
    ]
    copy_rows(Label, COLUMNS, rows)
