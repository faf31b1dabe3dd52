# A developer's own database or provider keys must never reach a test.
KEPT_OUT = (
    *("DATABASE_URL", "CELERY_", "EVALS_", "CONTEXT_", "DJANGO_ALLOW", "OTEL_", "LANGFUSE_"),
    *("OPENAI_", "ANTHROPIC_", "GEMINI_", "GOOGLE_", "AZURE_", "AWS_"),
)


def is_inherited(name):
    return name == "EVALS_POSTGRES" or not name.startswith(KEPT_OUT)
