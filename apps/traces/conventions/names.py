"""The one table of attribute names. Within a row the first name present wins."""

USAGE = "gen_ai.usage."
OBSERVATION = "langfuse.observation."
ASSOCIATION = "traceloop.association.properties."
AI_METADATA = "ai.telemetry.metadata."

NAMES: dict[str, tuple[str, ...]] = {
    # About the turn. A resource may carry these too.
    "session": (
        *("gen_ai.conversation.id", "session.id", "langfuse.session.id"),
        *(ASSOCIATION + "session_id", AI_METADATA + "sessionId"),
    ),
    "user_id": (
        *("user.id", "langfuse.user.id", "enduser.id", ASSOCIATION + "user_id"),
        *(AI_METADATA + "userId", "gen_ai.user", "llm.user"),
    ),
    "agent": ("gen_ai.agent.name", "agent.name", "ai.telemetry.functionId"),
    "service": ("langfuse.trace.name", "traceloop.workflow.name", "service.name"),
    "environment": (
        *("deployment.environment.name", "deployment.environment", "langfuse.environment"),
        *("app.environment", AI_METADATA + "environment"),
    ),
    "release": ("langfuse.release", "service.version", "app.version", AI_METADATA + "release"),
    "skill": ("gen_ai.skill.name", "skill.name"),
    "skill_version": ("gen_ai.skill.version", "skill.version"),
    "tags": ("tag.tags", "langfuse.trace.tags", "langfuse.tags", AI_METADATA + "tags", "tags"),
    "metadata": ("metadata", "langfuse.trace.metadata", OBSERVATION + "metadata"),
    # About the call.
    "kind": (
        *("gen_ai.operation.name", "openinference.span.kind", "traceloop.span.kind"),
        *("llm.request.type", "ai.operationId", OBSERVATION + "type"),
    ),
    "model": (
        *("gen_ai.response.model", "llm.response.model_name", "llm.model_name"),
        *("ai.response.model", OBSERVATION + "model.name"),
    ),
    "requested_model": (
        *("gen_ai.request.model", "llm.request.model_name", "embedding.model_name", "ai.model.id"),
    ),
    "provider": (
        *("gen_ai.provider.name", "gen_ai.system", "llm.provider", "llm.system"),
        "ai.model.provider",
    ),
    "tool": ("gen_ai.tool.name", "tool.name", "ai.toolCall.name"),
    "entity": ("traceloop.entity.name",),
    "error_type": ("error.type", "exception.type"),
    "error_message": ("exception.message", OBSERVATION + "status_message"),
    "level": (OBSERVATION + "level",),
    "input_tokens": (
        *(USAGE + "input_tokens", USAGE + "prompt_tokens", "llm.token_count.prompt"),
        *("ai.usage.inputTokens", "ai.usage.promptTokens", "ai.usage.tokens"),
    ),
    "output_tokens": (
        *(USAGE + "output_tokens", USAGE + "completion_tokens", "llm.token_count.completion"),
        *("ai.usage.outputTokens", "ai.usage.completionTokens"),
    ),
    "cache_read_tokens": (
        *(USAGE + "cache_read.input_tokens", "llm.token_count.prompt_details.cache_read"),
        *(USAGE + "cache_read_input_tokens", "ai.usage.inputTokenDetails.cacheReadTokens"),
        *("ai.usage.cachedInputTokens", USAGE + "cache_read_tokens"),
        *(USAGE + "cached_input_tokens", USAGE + "details.cache_read_tokens"),
    ),
    "cache_write_tokens": (
        *(USAGE + "cache_write.input_tokens", USAGE + "cache_creation.input_tokens"),
        *("llm.token_count.prompt_details.cache_write", USAGE + "cache_creation_input_tokens"),
        *("ai.usage.inputTokenDetails.cacheWriteTokens", USAGE + "cache_write_tokens"),
        USAGE + "details.cache_write_tokens",
    ),
    "reasoning_tokens": (
        *(USAGE + "reasoning.output_tokens", "llm.token_count.completion_details.reasoning"),
        *(USAGE + "reasoning_tokens", "llm.usage.reasoning_tokens"),
        *("ai.usage.outputTokenDetails.reasoningTokens", "ai.usage.reasoningTokens"),
    ),
    "total_tokens": (
        *(USAGE + "total_tokens", "llm.token_count.total", "llm.usage.total_tokens"),
        "ai.usage.totalTokens",
    ),
    "tier": (
        *("openai.response.service_tier", "gen_ai.openai.response.service_tier"),
        *("openai.request.service_tier", "gen_ai.openai.request.service_tier"),
        # JSON that may name it.
        *("ai.response.providerMetadata", "llm.invocation_parameters"),
        OBSERVATION + "model.parameters",
    ),
    "usage_details": (OBSERVATION + "usage_details",),
    "cost": ("llm.cost.total", USAGE + "cost"),
    "input_cost": ("llm.cost.prompt",),
    "output_cost": ("llm.cost.completion",),
    "cost_details": (OBSERVATION + "cost_details",),
}

# Text is read only when someone wants it. A name may also head flattened ones, as in `name.0.role`.
INSTRUCTIONS = ("gen_ai.system_instructions",)
INPUT = (
    *("gen_ai.input.messages", "llm.input_messages", "gen_ai.prompt", "ai.prompt.messages"),
    *("ai.prompt", OBSERVATION + "input", "gen_ai.tool.call.arguments", "ai.toolCall.args"),
    *("ai.toolCall.input", "gen_ai.retrieval.query.text", "input.value", "traceloop.entity.input"),
    "langfuse.trace.input",
)
MODELS_OWN_TEXT = ("ai.response.text", "ai.response.object")
OUTPUT = (
    *("gen_ai.output.messages", "llm.output_messages", "gen_ai.completion"),
    *("ai.response.toolCalls", OBSERVATION + "output"),
    *("gen_ai.tool.call.result", "ai.toolCall.result", "ai.toolCall.output", "output.value"),
    *("traceloop.entity.output", "langfuse.trace.output"),
)
PASSAGES = ("reranker.output_documents", "retrieval.documents", "gen_ai.retrieval.documents")
METADATA_PREFIXES = (
    *("metadata.", "langfuse.trace.metadata.", OBSERVATION + "metadata.", ASSOCIATION, AI_METADATA),
)

KINDS = {
    "model": (
        *("chat", "text_completion", "generate_content", "llm", "completion", "generation"),
        *("dogenerate", "dostream"),
    ),
    "embedding": ("embeddings", "embedding", "doembed"),
    "tool": ("execute_tool", "tool", "toolcall"),
    "retrieval": ("retrieval", "retriever", "reranker"),
    "check": ("guardrail", "evaluator"),
    "agent": ("invoke_agent", "agent", "invoke_workflow", "workflow"),
}
