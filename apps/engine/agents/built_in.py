"""A model with instructions, skills and tools. With none of them, it is one plain call."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from apps.agents.models import SkillVersion
from apps.agents.providers import Model
from apps.agents.specs import AgentSpec, SkillRef
from apps.core.messages import Message
from apps.core.stored_files import FileRef
from apps.core.text import storable
from apps.engine.agents.answers import Answer
from apps.engine.calls import Patience, call_model
from apps.engine.connections import Connection
from apps.engine.failures import CallError, Cause
from apps.engine.files import Folder, load_files, store_files
from apps.engine.prompts import Image, Prompt
from apps.engine.questions import Question
from apps.engine.recording import Recording
from apps.engine.tools import mcp_servers
from apps.engine.tools.documents import read_document
from apps.engine.tools.loop import ToolLoop
from apps.engine.tools.workbench import Workbench


@dataclass(frozen=True)
class BuiltInAgent:
    spec: AgentSpec
    model: Model
    skills: Mapping[SkillRef, SkillVersion]
    servers: Sequence[Connection]

    @cached_property
    def skill_files(self) -> list[FileRef]:
        return [
            {**file, "name": f"{skill.name}/{file['name']}"}  # type: ignore[typeddict-item]
            for skill, version in self.skills.items()
            for file in version.files
        ]

    @cached_property
    def allowed_tools(self) -> set[str]:
        """A skill's other files are part of it, so the agent can always read them."""
        return {*self.spec.tools, *(["read_files"] if self.skill_files else [])}

    @property
    def uses_tools(self) -> bool:
        return bool(self.allowed_tools or self.servers)

    @cached_property
    def skill_sections(self) -> list[str]:
        return [
            f"Skill: {skill.name}\n{version.instructions}" for skill, version in self.skills.items()
        ]

    async def answer(self, question: Question, recording: Recording, patience: Patience) -> Answer:
        self._name_skills(recording)
        inputs = await load_files(recording.workspace_id, question.input_files)
        if not self.uses_tools:
            prompt = await self._prompt(question, inputs)
            reply = await call_model(self.model, prompt, recording, patience)
            return Answer(reply.text, reply.seconds, reply.tool_calls or None)

        folders = {"input": inputs}
        if self.skill_files:
            folders["skills"] = await load_files(recording.workspace_id, self.skill_files)
        bench = Workbench(folders, writes_output="write_files" in self.spec.tools)
        # By its own tools, so that a skill does not change how the task arrives.
        opens_files = bool({"read_files", "python"}.intersection(self.spec.tools))
        listing = bench.listing() if opens_files or self.skill_files else ""
        prompt = await self._prompt(question, {} if opens_files else inputs, listing)
        loop = ToolLoop(self.model, recording, patience, self.spec.max_steps, self.spec.max_seconds)
        own = bench.tools(self.allowed_tools)
        with recording.whole_request(question.messages) as root:
            async with mcp_servers.tools_of(self.servers, [each.name for each in own]) as others:
                text, calls = await loop.run(prompt, [*own, *others])
            recording.answered(text)
        files = await store_files(recording.workspace_id, bench.folders["output"])
        return Answer(text, root.seconds, calls, files)

    async def _prompt(self, question: Question, attached: Folder, listing: str = "") -> Prompt:
        """An agent with no way to open files gets them with the last message."""
        sections = [*self.skill_sections, f"Files:\n{listing}"] if listing else self.skill_sections
        messages = question.with_instructions(self.spec.instructions, sections)
        images: list[Image] = []
        for name, content in attached.items():
            read = await read_document(name, content)
            if read.failed:
                raise CallError(Cause.REFUSED, f"{read.text} An agent with Python can open it.")
            text = f"{messages[-1]['content']}\n\nFile: {name}\n{storable(read.text)}"
            last: Message = {"role": "user", "content": text}
            messages[-1], images = last, [*images, *read.images]
        return Prompt(messages, images)

    def _name_skills(self, recording: Recording) -> None:
        for skill in reversed(self.spec.skills):
            recording.facts.update(skill=skill.name, skill_version=f"v{skill.number}")
            recording.facets += [f"skill={skill.name}", f"skill_version={skill}"]
