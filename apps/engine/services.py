from apps.accounts.models import Workspace
from apps.agents.providers import find_model, providers_of
from apps.engine import loop
from apps.engine.calls import Patience, call_model
from apps.engine.prompts import Prompt
from apps.engine.recording import Recording
from apps.engine.replies import Reply
from apps.engine.spending.budgets import Payer
from apps.traces.models import Source
from apps.traces.store import store_own_spans


def try_model(*, workspace: Workspace, name: str) -> Reply:
    """Makes one short call, to show that a provider's key and address work."""
    model = find_model(providers_of(workspace.organization), name)
    recording = Recording(Payer.of(workspace), name)
    call = call_model(
        model,
        Prompt([{"role": "user", "content": "Reply with the word OK."}]),
        recording,
        Patience(timeout=30, tries=1),
    )
    try:
        return loop.submit(call).result()
    finally:
        store_own_spans(workspace.id, recording.spans, source=Source.TEST)
