"""The judges behind a job's metrics, and the model that runs them."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from django.core.exceptions import ValidationError

from apps.agents.models import Agent, ProviderKind
from apps.agents.providers import ProviderConfig, find_model, providers_of
from apps.benchmarks.selectors import usual_judge_model
from apps.grading.definitions import LlmJudge

# Results are grouped by name, so these must differ from a dataset's own "Groundedness".
EQUIVALENCE = LlmJudge(
    name="Equivalence (agent API)",
    output="pass_fail",
    instructions=(
        "Decide whether the answer is equivalent to the expected answer, as a reply to the "
        "user's last message. Take the expected answer as correct, even if you disagree with it.\n"
        "Pass if the answer gives everything in the expected answer that the user asked for, and "
        "contradicts none of it. Wording, order, format, length and extra detail do not matter. "
        "Numbers match if they are the same quantity in other units or notation, or if one is "
        "the other correctly rounded and the user asked for no more precision.\n"
        "Fail if a requested fact is missing or different, if the answer offers several "
        "conflicting answers without choosing one, or if it is empty. If the expected answer "
        "declines or says that the answer is unknown, pass only an answer that does so too; "
        "otherwise, declining fails.\n"
        "In your reason, name the fact that decided it."
    ),
)
GROUNDEDNESS = LlmJudge(
    name="Groundedness (agent API)",
    output="pass_fail",
    instructions=(
        "Decide whether the sources support every factual claim in the answer. The sources are "
        "the knowledge section, retrieved passages, the results of tool calls, "
        "and facts that the user gave in the "
        "conversation. The expected answer counts as a source only when there is neither a "
        "knowledge section, a passage nor a tool result. "
        "What you know yourself is never a source.\n"
        "A claim is supported if a source states it, or if it follows from the sources by "
        "arithmetic or plain logic. Greetings, questions, restating the request and saying that "
        "something is unknown are not claims.\n"
        "Pass if every claim is supported, or there is none. Fail if any claim contradicts the "
        "sources or goes beyond them, even if it is true. Do not judge whether the answer is "
        "complete or helpful.\n"
        "If you fail it, quote the first unsupported claim in your reason."
    ),
)
METRICS = {"equivalence": EQUIVALENCE, "groundedness": GROUNDEDNESS}
SMALL_MODELS: dict[str, str] = {
    ProviderKind.OPENAI: "gpt-4o-mini",
    ProviderKind.ANTHROPIC: "claude-haiku-4-5",
    ProviderKind.GEMINI: "gemini-2.5-flash",
}


def default_judge_model(agent: Agent) -> str:
    """The client has no parameter for it."""
    providers = providers_of(agent.workspace.organization)
    for name in _candidates(agent, providers):
        with suppress(ValidationError):
            return str(find_model(providers, name))
    raise ValidationError(
        "No model can judge this job. Add a provider under Settings, Providers, and then set the "
        "agent's llm_model_id or send the form field judge_model, as provider:model."
    )


def _candidates(agent: Agent, providers: Mapping[str, ProviderConfig]) -> Iterator[str]:
    yield agent.model
    yield usual_judge_model(agent.workspace)
    for provider in providers.values():
        if provider.kind in SMALL_MODELS:
            yield f"{provider.name}:{SMALL_MODELS[provider.kind]}"
