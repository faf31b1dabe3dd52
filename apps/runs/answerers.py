"""What answers each value of a run."""

from collections.abc import Mapping, Sequence
from uuid import UUID

from django.core.exceptions import ValidationError

from apps.agents.providers import ProviderConfig
from apps.agents.recorded import RecordedAnswers
from apps.agents.specs import AgentSpec
from apps.datasets.metadata import metadata_keys
from apps.datasets.models import Version
from apps.engine.agents.answers import Answerer
from apps.engine.agents.preparing import prepare


def answerer_for(
    workspace_id: UUID, spec: AgentSpec, providers: Mapping[str, ProviderConfig]
) -> Answerer | RecordedAnswers:
    if spec.recorded:
        return RecordedAnswers(workspace_id, spec.recorded)
    return prepare(workspace_id, spec, providers)


def check_answerable(
    versions: Sequence[Version], spec: AgentSpec, providers: Mapping[str, ProviderConfig]
) -> None:
    if not spec.recorded:
        prepare(versions[0].dataset.workspace_id, spec, providers)
    elif not spec.recorded.file_id:
        for version in versions:
            if not version.tasks().filter(metadata__has_key=spec.recorded.column).exists():
                columns = ", ".join(metadata_keys(version.tasks())[:20]) or "none"
                raise ValidationError(
                    f"{spec.label} reads the column “{spec.recorded.column}”, which "
                    f"{version.dataset.name} does not have. Its metadata columns: {columns}."
                )
