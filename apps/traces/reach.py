"""Which traces a reader may see."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from django.db.models import Exists, OuterRef, Q, QuerySet, TextField, Value
from django.db.models.functions import Concat

from apps.accounts.actors import Actor
from apps.accounts.models import Capability, Workspace
from apps.agents.models import Agent
from apps.traces.models import Session, Source, Turn


@dataclass(frozen=True)
class Reach:
    workspaces: list[Workspace]
    # Holds for the sessions and turns that are the reader's. Empty for all of them.
    theirs: Q = field(default_factory=Q)

    @classmethod
    def of(cls, actor: Actor, workspaces: Workspace | Iterable[Workspace] | None = None) -> Self:
        """With no right to all traces, a member reads their chats, their agents' and runs'."""
        theirs = Q()
        if not actor.can(Capability.READ_TRACES):
            own = Q(user_id__iexact=actor.user.email) | Q(user_id=str(actor.user.id))
            theirs = own | _with_agents_of(actor) | ~Q(source=Source.REAL)
        if actor.agent_scope:
            theirs &= Q(agent__in=actor.agent_scope, source=Source.REAL)
        if isinstance(workspaces, Workspace):
            return cls([workspaces], theirs)
        return cls(actor.workspaces if workspaces is None else list(workspaces), theirs)

    @property
    def is_whole(self) -> bool:
        """Rollups and lists of values cover everyone's work, so only such a reader may use them."""
        return not self.theirs

    def sessions(self) -> QuerySet[Session]:
        return Session.objects.within(self.workspaces).filter(self._visible("id"))

    def turns(self) -> QuerySet[Turn]:
        return Turn.objects.within(self.workspaces).filter(self._visible("session_id"))

    def _visible(self, session: str) -> Q:
        """Titles, search and history span a session, so every turn of it must be the reader's."""
        if self.is_whole:
            return Q()
        others = Turn.objects.filter(session_id=OuterRef(session)).exclude(self.theirs)
        return self.theirs & ~Q(Exists(others))


def _with_agents_of(actor: Actor) -> Q:
    """By id, never by name: anyone can give an agent the name that another's traces carry."""
    facet = Concat(Value("metadata.agent_id="), "id", output_field=TextField())
    return Q(facets__overlap=Agent.objects.filter(owner=actor.user).values_list(facet))
