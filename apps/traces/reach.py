"""Which traces a reader may see."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from django.db.models import Q, QuerySet

from apps.accounts.actors import Actor
from apps.accounts.models import Capability, Workspace
from apps.traces.models import Session, Source, Turn


@dataclass(frozen=True)
class Reach:
    workspaces: list[Workspace]
    # Holds for the sessions and turns that may be read. Empty for all of them.
    visible: Q = field(default_factory=Q)

    @classmethod
    def of(cls, actor: Actor, workspaces: Workspace | Iterable[Workspace] | None = None) -> Self:
        """With no right to all traces, a member reads their own chats and the calls of runs."""
        visible = Q()
        if not actor.can(Capability.READ_TRACES):
            own = Q(user_id__in=[actor.user.email, str(actor.user.id)])
            visible = own | ~Q(source=Source.REAL)
        if actor.agent_scope:
            visible &= Q(agent__in=actor.agent_scope, source=Source.REAL)
        if isinstance(workspaces, Workspace):
            return cls([workspaces], visible)
        return cls(actor.workspaces if workspaces is None else list(workspaces), visible)

    @property
    def is_whole(self) -> bool:
        """Rollups and lists of values cover everyone's work, so only such a reader may use them."""
        return not self.visible

    def sessions(self) -> QuerySet[Session]:
        return Session.objects.within(self.workspaces).filter(self.visible)

    def turns(self) -> QuerySet[Turn]:
        return Turn.objects.within(self.workspaces).filter(self.visible)
