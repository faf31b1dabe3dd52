import gc
from importlib import import_module
from typing import Any

from celery import signals


@signals.worker_init.connect
def load_model_client(**_: Any) -> None:
    """Imports what nearly every run needs now, so that the first run does not wait for it."""
    for module in (
        "apps.engine.transport",
        "genai_prices.data",
        "numpy",
        "openai.resources.chat",
        "pydantic_ai.direct",
        "pydantic_ai.models.openai",
    ):
        import_module(module)
    # Calls in flight hold many short-lived objects, which the collector would keep rescanning.
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)
