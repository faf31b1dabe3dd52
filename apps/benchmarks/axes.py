"""What an evaluation compares: the choices, and the frozen agents that they come to today."""

from collections import Counter
from uuid import UUID

from django.core.exceptions import ValidationError
from django.http import Http404

from apps.accounts.models import Workspace
from apps.agents import catalogue
from apps.agents.specs import AgentSpec, Frozen, Recorded
from apps.benchmarks.models import Axis

MOST_VALUES = 20
NO_SKILL = "no skill"


class Choices(Frozen):
    """One of `models`, `agent_ids` and `skill_version_ids`. The first value is the baseline."""

    models: tuple[str, ...] = ()
    agent_ids: tuple[UUID, ...] = ()
    skill_version_ids: tuple[UUID | None, ...] = ()  # None is "no skill".
    base_agent_id: UUID | None = None
    instructions: str = ""
    recorded_column: str = ""  # A dataset's own answers, as the only value.

    @property
    def axis(self) -> Axis:
        if self.skill_version_ids:
            return Axis.SKILL_VERSION
        return Axis.AGENT if self.agent_ids or self.recorded_column else Axis.MODEL

    def specs(self, workspace: Workspace) -> list[AgentSpec]:
        """A value may come twice, to see how much it differs from itself."""
        self._check()
        seen: Counter[str] = Counter()
        specs = []
        for spec in self._values(workspace):
            seen[spec.label] += 1
            label = spec.label if seen[spec.label] == 1 else f"{spec.label} ({seen[spec.label]})"
            specs.append(spec.model_copy(update={"label": label}))
        return specs

    def _check(self) -> None:
        axes = (self.models, self.agent_ids, self.skill_version_ids)
        if sum(map(bool, (*axes, self.recorded_column))) != 1 or max(map(len, axes)) > MOST_VALUES:
            raise ValidationError(
                f"Name 1 to {MOST_VALUES} models, or agents, or skill versions: one kind only."
            )
        if self.skill_version_ids and not self.base_agent_id:
            problem = "Skill versions need a base agent to use them."
            raise ValidationError({"base_agent": problem})
        if self.agent_ids and self.base_agent_id:
            raise ValidationError({"base_agent": "A comparison of agents has no base agent."})
        if self.instructions and (self.base_agent_id or not self.models):
            raise ValidationError({"instructions": "An agent has instructions of its own."})

    def _values(self, workspace: Workspace) -> list[AgentSpec]:
        if self.recorded_column:
            source = Recorded(column=self.recorded_column)
            return [AgentSpec(label="Recorded answers", kind="recorded", recorded=source)]
        if self.agent_ids:
            return [_agent(workspace, each) for each in self.agent_ids]
        base = AgentSpec(label="", instructions=self.instructions)
        if self.base_agent_id:
            base = _agent(workspace, self.base_agent_id)
        if base.kind != "built_in":
            problem = f"{base.label} is not built in, so its model and skills cannot be changed."
            raise ValidationError({"base_agent": problem})
        if self.models:
            return [base.model_copy(update={"label": name, "model": name}) for name in self.models]
        return self._with_each_version(workspace, base)

    def _with_each_version(self, workspace: Workspace, base: AgentSpec) -> list[AgentSpec]:
        refs = [
            each and catalogue.skill_ref(catalogue.find_skill_version(workspace, each))
            for each in self.skill_version_ids
        ]
        if not (compared := {ref.skill_id for ref in refs if ref}):
            raise ValidationError({"skill_versions": "Choose at least one version of a skill."})
        others = tuple(each for each in base.skills if each.skill_id not in compared)
        return [
            base.model_copy(
                update={"label": str(ref or NO_SKILL), "skills": (*others, ref) if ref else others}
            )
            for ref in refs
        ]


def _agent(workspace: Workspace, agent_id: UUID) -> AgentSpec:
    return catalogue.spec_of(catalogue.agents(workspace).find(agent_id))


def saved_specs(workspace: Workspace, stored: object) -> list[AgentSpec]:
    try:
        return Choices.model_validate(stored).specs(workspace)
    except Http404:
        raise ValidationError(
            "An agent or a skill of this evaluation is archived. Edit it to take that out."
        ) from None
