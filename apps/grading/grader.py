import asyncio
from collections.abc import Mapping
from dataclasses import dataclass

from apps.agents.providers import ProviderConfig, find_model
from apps.engine.calls import Patience, call_model
from apps.engine.failures import CallError, Cause
from apps.engine.prompts import Prompt
from apps.engine.recording import Recording
from apps.engine.sandbox.api import SandboxError
from apps.engine.tools.loop import ToolLoop
from apps.grading.agent_judge import judge_with_tools
from apps.grading.code_verifier import verify
from apps.grading.definitions import AgentJudge, CodeVerifier, Definition, ExactMatch, LlmJudge
from apps.grading.exact_match import grade_exact
from apps.grading.llm_judge import judge_messages, read_verdict
from apps.grading.verdicts import Evidence, Verdict


@dataclass(frozen=True)
class Grader:
    """Applies criteria of any kind. A judge with no model of its own uses `judge_model`."""

    providers: Mapping[str, ProviderConfig]
    judge_model: str
    patience: Patience

    async def grade(self, criterion: Definition, evidence: Evidence, record: Recording) -> Verdict:
        """Raises only when the judge is wrongly set up, since then no answer can be graded."""
        if isinstance(criterion, ExactMatch):
            if criterion.match == "regex":  # A slow pattern must not hold up the event loop.
                return await asyncio.to_thread(grade_exact, criterion, evidence)
            return grade_exact(criterion, evidence)
        try:
            if isinstance(criterion, CodeVerifier):
                return await verify(criterion, evidence)
            return await self._judge(criterion, evidence, record)
        except SandboxError as error:
            raise CallError(Cause.SETUP, str(error)) from error
        except CallError as error:
            if error.cause is Cause.SETUP:
                raise
            return Verdict.error(error.message)

    async def _judge(
        self, judge: LlmJudge | AgentJudge, evidence: Evidence, record: Recording
    ) -> Verdict:
        model = find_model(self.providers, judge.model or self.judge_model)
        if isinstance(judge, AgentJudge):
            loop = ToolLoop(model, record, self.patience, judge.max_steps)
            return await judge_with_tools(judge, evidence, loop)
        prompt = Prompt(judge_messages(judge, evidence))
        return read_verdict(judge, (await call_model(model, prompt, record, self.patience)).text)
