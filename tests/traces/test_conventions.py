import gzip
import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from apps.core.models import Upload
from apps.traces.models import Session
from apps.traces.removal import remove_sessions, sessions_of_user
from tests.support.factories import finish_operations
from tests.support.otlp import as_protobuf, chat, pairs, request, span
from tests.support.public_data import public_file

ASKED = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": "Why?"}]
SENDERS = {
    "GenAI": {
        "gen_ai.operation.name": "chat",
        "gen_ai.conversation.id": "s",
        "user.id": "u",
        "gen_ai.request.model": "my-deployment",
        "gen_ai.response.model": "gpt-4o",
        "gen_ai.usage.input_tokens": 30,
        "gen_ai.usage.output_tokens": 4,
        "gen_ai.input.messages": [{"role": "user", "parts": [{"type": "text", "content": "Why?"}]}],
        "gen_ai.output.messages": json.dumps(
            [
                {
                    "role": "assistant",
                    "parts": [
                        {"type": "reasoning", "content": "Hm"},
                        {"type": "text", "content": "So."},
                    ],
                }
            ]
        ),
    },
    "OpenInference": {
        "openinference.span.kind": "LLM",
        "session.id": "s",
        "user.id": "u",
        "llm.model_name": "gpt-4o",
        "llm.token_count.prompt": 30,
        "llm.token_count.completion": 4,
        "input.value": "{}",
        "llm.input_messages.10.message.role": "user",
        "llm.input_messages.10.message.contents.0.message_content.type": "text",
        "llm.input_messages.10.message.contents.0.message_content.text": "Why?",
        "llm.input_messages.2.message.role": "user",
        "llm.input_messages.2.message.content": "Earlier",
        "llm.output_messages.0.message.role": "assistant",
        "llm.output_messages.0.message.content": "So.",
    },
    "OpenLLMetry": {
        "llm.request.type": "chat",
        "traceloop.association.properties.session_id": "s",
        "traceloop.association.properties.user_id": "u",
        "gen_ai.system": "OpenAI",
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.usage.prompt_tokens": 30,
        "gen_ai.usage.completion_tokens": 4,
        "gen_ai.prompt.0.role": "user",
        "gen_ai.prompt.0.content": "Why?",
        "gen_ai.completion.0.role": "assistant",
        "gen_ai.completion.0.content": "So.",
    },
    "Vercel": {
        "ai.operationId": "ai.streamText.doStream",
        "ai.telemetry.metadata.sessionId": "s",
        "ai.telemetry.metadata.userId": "u",
        "ai.model.id": "gpt-4o",
        "ai.model.provider": "openai.responses",
        "ai.usage.promptTokens": 30,
        "ai.usage.completionTokens": 4,
        "ai.prompt.messages": json.dumps(
            [{"role": "user", "content": [{"type": "text", "text": "Why?"}]}]
        ),
        "ai.response.text": "So.",
    },
    "Langfuse": {
        "langfuse.observation.type": "generation",
        "langfuse.session.id": "s",
        "langfuse.user.id": "u",
        "langfuse.observation.model.name": "gpt-4o",
        "langfuse.observation.usage_details": '{"input": 30, "output": 4}',
        "langfuse.observation.input": json.dumps(ASKED),
        "langfuse.observation.output": '{"role": "assistant", "content": "So."}',
    },
}


@pytest.mark.parametrize("sender", SENDERS)
def test_every_convention_reads_alike(send, only, sender):
    send(span(1, SENDERS[sender]))
    session = only()
    assert [session[name] for name in ("externalId", "userId", "models", "modelCalls")] == [
        "s",
        "u",
        ["gpt-4o"],
        1,
    ]
    assert session["costUsd"] == pytest.approx((30 * 2.5 + 4 * 10) / 1e6)
    assert [session["turns"][0][side] for side in ("input", "output")] == ["Why?", "So."]


def test_messages_in_events_and_errors_in_exceptions_are_read(send, only):
    events = [
        {"name": "gen_ai.user.message", "attributes": pairs({"content": "Why?"})},
        {
            "name": "exception",
            "attributes": pairs({"exception.type": "Boom", "exception.message": "No"}),
        },
    ]
    send(span(1, events=events, status={"code": 2}))
    (turn,) = only()["turns"]
    assert (turn["input"], turn["spans"][0]["error"]) == ("Why?", "Boom: No")


def test_the_conversation_is_not_a_wrappers_arguments_or_a_guardrails_verdict(send, only):
    verdict = SENDERS["Vercel"] | {"ai.response.text": "PASSED"}
    send(span(2, SENDERS["Vercel"], parent=1), span(4, verdict, parent=3, seconds=5))
    send(
        span(3, {"openinference.span.kind": "GUARDRAIL", "output.value": "ok"}, parent=1, seconds=5)
    )
    send(span(1, {"input.value": '{"args": ["u1", "Why?"], "kwargs": {}}'}, seconds=6))
    assert [only(query="so")["turns"][0][side] for side in ("input", "output")] == ["Why?", "So."]


def test_a_turn_is_found_by_any_spans_agent_skill_or_user(send, sessions, workspace):
    inner = {"agent.name": "billing", "skill.name": "second", "user.id": "inner"}
    send(span(3, inner, parent=1))
    send(*chat(skill_name="first", user_id="outer"))
    for field, value in (("agent", "billing"), ("skill", "second"), ("user", "inner")):
        assert [each["agent"] for each in sessions((field, "eq", value))] == ["support"]
    assert sessions_of_user(workspace, "inner").count() == 1


def test_only_passages_that_a_reranker_kept_fed_the_answer(send, only):
    found = {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.documents": ["A", "B"]}
    kept = {
        "openinference.span.kind": "RERANKER",
        "reranker.output_documents.0.document.content": "B",
    }
    send(span(1, found), span(2, kept))
    assert only()["turns"][0]["passages"] == ["B"]


def test_a_structured_answer_is_kept_whole(send, only):
    answer = {"answer": "Yes", "confidence": 0.9}
    send(span(1, SENDERS["Vercel"] | {"ai.response.text": json.dumps(answer)}))
    assert json.loads(only()["turns"][0]["output"]) == answer


def test_environment_release_tags_metadata_and_skill_are_filters(send, sessions):
    resource = {"deployment.environment.name": "live", "service.version": "1.2"}
    about = {"tag_tags": ["a", "b"], "metadata": '{"plan": "pro", "seats": 3}'}
    send(*chat(skill_name="refunds", skill_version=7, **about), resource=resource)
    send(*chat(trace=2))
    marked = {"environment": "live", "release": "1.2", "tag": "b", "metadata.plan": "pro"}
    marked |= {"metadata.seats": 3, "skill": "refunds", "skill_version": "refunds 7"}
    for field, value in marked.items():
        assert [each["tags"] for each in sessions((field, "eq", value))] == [["a", "b"]], field
        assert [each["tags"] for each in sessions((field, "ne", value))] == [[]], field


@pytest.fixture
def import_file(pages, workspace):
    def imported(content, name="traces.json"):
        file = SimpleUploadedFile(name, content)
        pages.post(f"/w/{workspace.slug}/traces/import/", {"file": file})
        return finish_operations()

    return imported


@pytest.mark.parametrize(
    ("name", "calls", "model_calls", "tokens", "question"),
    [
        ("trace.json", 1, 0, None, ""),
        ("openinference_langchain_rag.json", 18, 1, 629, "what was meta's revenue in Q4 2023"),
        ("genai_tempo_export.json", 86, 2, 2256 + 2392, "list all helm releases\n"),
    ],
)
def test_files_that_tools_write_import(
    import_file, api, name, calls, model_calls, tokens, question
):
    (session_id,) = import_file(public_file(f"otlp/{name}").read_bytes()).result["sessionIds"]
    (turn,) = api.walk(f"/traces/sessions/{session_id}/turns")
    assert (turn["calls"], turn["modelCalls"], turn["inputTokens"], turn["input"]) == (
        calls,
        model_calls,
        tokens,
        question,
    )
    # The retrieval found one passage three times.
    assert [each[:14] for each in turn["passages"]] == ["Meta Platforms"] * ("rag" in name)


def test_a_file_reads_alike_however_it_was_saved(import_file, only):
    spans = chat("Grüße 你好")
    text = json.dumps(request(spans), ensure_ascii=False, indent=1)
    assert import_file(text.encode()).summary == "Imported 2 spans in 1 session."
    lines = "\r\n".join(json.dumps(request([each])) for each in spans)
    for content in (text.encode("utf-8-sig"), text.encode("utf-16"), gzip.compress(lines.encode())):
        assert import_file(content).summary.endswith("2 were here already.")
    assert import_file(as_protobuf(spans), "traces.pb").result["spans"] == 0
    assert only()["title"] == "Grüße 你好"


def test_a_broken_file_names_the_cause_and_stores_nothing(import_file, sessions):
    good = json.dumps(request(chat()))
    assert "line 2" in import_file(f"{good}\n{good[:50]}".encode()).summary
    assert "resourceSpans" in import_file(b'{"data": []}').summary
    assert (sessions(), Upload.objects.count()) == ([], 0)


def test_exported_spans_import_back(send, only, import_file, pages, workspace):
    send(
        *chat(session="s", metadata='{"a": 1}'),
        span(3, {"tool.name": "t"}, parent=1, status={"code": 2}),
    )
    before = only()
    exported = pages.get(f"/w/{workspace.slug}/traces/export/?format=otlp").getvalue()
    list(remove_sessions(Session.objects.all()))
    import_file(exported)
    assert only() == before
