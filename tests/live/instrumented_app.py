"""An application that knows nothing of Evals. The environment says where its spans go."""

import sys

QUESTION = [{"role": "system", "content": "Add."}, {"role": "user", "content": "What is 20 + 22?"}]


def ask(client):
    client.chat.completions.create(model="gpt-4o-mini", messages=QUESTION)


def with_opentelemetry(instrumentor, session):
    from openai import OpenAI
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    instrumentor.instrument()
    about = {"session.id": session, "user.id": "u-1"}
    with trace.get_tracer("shop").start_as_current_span("request", attributes=about):
        ask(OpenAI())
    provider.shutdown()


def openinference(session):
    from openinference.instrumentation.openai import OpenAIInstrumentor

    with_opentelemetry(OpenAIInstrumentor(), session)


def genai(session):
    from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor

    with_opentelemetry(OpenAIInstrumentor(), session)


def langfuse(session):
    from langfuse import get_client, observe, propagate_attributes
    from langfuse.openai import OpenAI

    @observe(name="request")
    def handle():
        with propagate_attributes(
            session_id=session, user_id="u-1", tags=["web"], metadata={"plan": "pro"}
        ):
            ask(OpenAI())

    handle()
    get_client().shutdown()


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2])
