"""A person's conversation with a built-in agent. Its trace is the only record of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

from django.core.exceptions import ValidationError

from apps.accounts.models import User
from apps.agents.catalogue import spec_of
from apps.agents.models import Agent
from apps.agents.providers import providers_of
from apps.core.messages import Message
from apps.core.stored_files import FileRef
from apps.engine import loop
from apps.engine.agents.answers import Answerer
from apps.engine.agents.preparing import prepare
from apps.engine.calls import Patience
from apps.engine.failures import CallError
from apps.engine.questions import Question
from apps.engine.recording import Recording
from apps.engine.sandbox.api import SandboxError
from apps.engine.spending.budgets import Payer
from apps.traces.bodies import details_of
from apps.traces.conversation import Exchange, exchanges
from apps.traces.intake import take_in_own
from apps.traces.models import Turn
from apps.traces.summaries import session_id_of

MOST_TURNS = 100
GIVEN, WRITTEN = "evals.input_files", "evals.output_files"
KEY_PATTERN = "^chat [0-9a-f-]{36} "  # Finds every `Chat.key`.


@dataclass(frozen=True)
class Said:
    exchange: Exchange
    given: list[FileRef]
    written: list[FileRef]


@dataclass(frozen=True)
class Chat:
    agent: Agent
    user: User
    id: UUID

    @property
    def key(self) -> str:
        """It names the person, so that the same link shows nobody else this conversation."""
        return f"chat {self.id} {self.agent.id} {self.user.id}"

    @property
    def session_id(self) -> UUID:
        return session_id_of(self.agent.workspace_id, self.key)

    def history(self) -> list[Said]:
        turns = Turn.objects.filter(session_id=self.session_id).order_by("started_at")
        found = exchanges(list(turns[:MOST_TURNS]))
        roots = [min(each.spans, key=lambda span: span.parent_id is not None) for each in found]
        attributes = [detail["attributes"] for detail in details_of(roots).values()]
        return [
            Said(exchange, each.get(GIVEN, []), each.get(WRITTEN, []))
            for exchange, each in zip(found, attributes, strict=True)
        ]

    def send(self, text: str, attached: Sequence[FileRef]) -> None:
        workspace, spec = self.agent.workspace, spec_of(self.agent)
        if spec.kind != "built_in":
            raise ValidationError("Only a built-in agent can chat here.")
        agent = prepare(workspace.id, spec, providers_of(workspace.organization))
        question = self._question(text, attached)
        recording = Recording(
            Payer.of(workspace),
            spec.label,
            facts={"session": self.key, "user_id": self.user.email},
            facets=[f"metadata.agent_id={self.agent.id}"],
        )
        try:
            loop.submit(_answer(agent, question, attached, recording)).result()
        except (CallError, SandboxError) as error:
            raise ValidationError(str(error)) from None
        finally:
            take_in_own(workspace, recording.spans)

    def _question(self, text: str, attached: Sequence[FileRef]) -> Question:
        history = self.history()
        if len(history) == MOST_TURNS:
            raise ValidationError(f"A chat has at most {MOST_TURNS} messages. Start a new one.")
        messages: list[Message] = []
        files: dict[str, FileRef] = {}
        for said in history:
            if said.exchange.answer:
                messages.append({"role": "user", "content": said.exchange.question})
                messages.append({"role": "assistant", "content": said.exchange.answer})
                files |= {file["name"]: file for file in (*said.given, *said.written)}
        files |= {file["name"]: file for file in attached}
        return Question([*messages, {"role": "user", "content": text}], {}, list(files.values()))


async def _answer(
    agent: Answerer, question: Question, attached: Sequence[FileRef], recording: Recording
) -> None:
    with recording.whole_request(question.messages[-1:]) as root:
        attributes = root.detail["attributes"]
        attributes[GIVEN] = list(attached)
        answer = await agent.answer(question, recording, Patience(tries=3, longest_wait=20))
        recording.answered(answer.text)
        attributes[WRITTEN] = list(answer.files)
