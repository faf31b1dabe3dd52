"""What later apps may want to hear of. Listeners run in the transaction that they hear from."""

from collections.abc import Callable
from uuid import UUID

# A workspace's id, the ids of newly finished turns whose chats have just been filed, and
# of those chats whose workflows that changed.
when_filed: list[Callable[[UUID, list[int], list[UUID]], None]] = []
# The id of a workflow that is no more, and of the one that it is now part of.
when_merged: list[Callable[[UUID, UUID], None]] = []
