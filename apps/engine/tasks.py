import gc
from importlib import import_module
from typing import Any

from celery import signals

from apps.engine import loop


@signals.celeryd_after_setup.connect
def load_model_client(**_: Any) -> None:
    """Imports what nearly every run needs, once the worker is ready and before a run waits."""
    loop.submit(_load())  # On the loop, so that a call never meets a half-imported module.


async def _load() -> None:
    for module in (
        "apps.engine.chat_completions",
        "apps.engine.direct_openai",
        "genai_prices.data",
        "pydantic_ai.direct",
    ):
        import_module(module)
    gc.freeze()
