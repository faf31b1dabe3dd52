import asyncio
from collections.abc import Mapping
from dataclasses import dataclass

from apps.agents.providers import ProviderConfig, find_model
from apps.engine.calls import Patience, call_model
from apps.engine.failures import CallError, Cause
from apps.engine.recording import Recording
from apps.grading.definitions import Definition, ExactMatch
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
        model = find_model(self.providers, criterion.model or self.judge_model)
        try:
            messages = judge_messages(criterion, evidence)
            reply = await call_model(model, messages, record, self.patience)
        except CallError as error:
            if error.cause is Cause.SETUP:
                raise
            return Verdict.error(error.message)
        return read_verdict(criterion, reply.text)
