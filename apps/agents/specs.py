from pydantic import ConfigDict

from apps.core.api import Schema


class AgentSpec(Schema):
    """A frozen description of what answers a task. A bare model is the simplest one."""

    model_config = ConfigDict(frozen=True)

    label: str
    model: str
    instructions: str = ""
