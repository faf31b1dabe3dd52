"""From decoded spans to stored ones: masked, read, priced and committed."""

from collections import Counter
from collections.abc import Iterable, Iterator
from uuid import UUID

from django.core.exceptions import ValidationError
from django.urls import reverse
from django.utils import timezone

from apps.accounts.models import User, Workspace
from apps.agents.prices import PriceBook
from apps.agents.providers import providers_of
from apps.core.models import Operation, Upload
from apps.core.operations import Progress, start_operation
from apps.core.text import counted
from apps.core.uploads import waiting_upload
from apps.traces.conventions.reading import SpanReader
from apps.traces.masking import Masker
from apps.traces.models import Turn
from apps.traces.otlp.files import read_file
from apps.traces.otlp.wire import TooLargeError, UndecodableError, WireSpan
from apps.traces.policy import policy_of
from apps.traces.spans import Span
from apps.traces.store import Stored, store_spans

IMPORTED_AT_ONCE = 2000
# Each batch reads its turns' spans again, so a trace that never ends would use up the server.
MOST_IN_A_TURN = 100_000
TURN_IS_FULL = f"A trace holds at most {MOST_IN_A_TURN:,} spans. Start a new one for each request"


def take_in(workspace: Workspace, arrived: Iterable[WireSpan]) -> Stored:
    masker, reader = masker_of(workspace), SpanReader(timezone.now())
    prices = PriceBook.of(workspace.organization_id)
    spans = [reader.read(masker.mask_span(each)) for each in arrived]
    for span in spans:
        span.price(prices)
    return store_spans(workspace.id, spans, full_at=MOST_IN_A_TURN)


def take_in_own(workspace: Workspace, spans: list[Span]) -> None:
    """For real work that the engine did, which the workspace's masking covers too."""
    masker = masker_of(workspace)
    for span in spans:
        masker.mask_own_span(span)
    store_spans(workspace.id, spans)


def masker_of(workspace: Workspace) -> Masker:
    providers = providers_of(workspace.organization).values()
    return Masker(policy_of(workspace), [secret for each in providers for secret in each.secrets])


def start_import(*, workspace: Workspace, user: User, upload: Upload) -> Operation:
    title = f"Import {upload.name}"
    return start_operation(
        "traces.import", title, workspace_id=workspace.id, user_id=user.id, upload_id=upload.id
    )


def import_file(workspace: Workspace, upload_id: UUID) -> Iterator[Progress]:
    """A file that cannot be read stores nothing. Importing one twice changes nothing."""
    upload = waiting_upload(upload_id)
    try:
        with upload.file.open("rb") as file:
            batch = read_file(file, upload.name)
    except (UndecodableError, TooLargeError) as error:
        raise ValidationError(str(error)) from None
    spans, new, refused = sorted(batch.spans, key=lambda span: span.trace_id), 0, 0
    for start in range(0, len(spans), IMPORTED_AT_ONCE):
        yield Progress(start, len(spans))
        stored = take_in(workspace, spans[start : start + IMPORTED_AT_ONCE])
        new, refused = new + stored.new, refused + stored.refused
    batch.refusals += Counter({TURN_IS_FULL: refused})

    traces = list({span.trace_id for span in spans})
    turns = Turn.objects.within(workspace).filter(trace_id__any=traces)
    sessions = list(turns.values_list("session_id", flat=True).distinct())
    summary = f"Imported {counted(new, 'span')} in {counted(len(sessions), 'session')}."
    if repeats := len(spans) - new - refused:
        summary += f" {repeats:,} were here already."
    if batch.refusals:
        summary += f" Refused {counted(batch.refusals.total(), 'span')}: {batch.why_refused}"
    if len(sessions) == 1:
        path = reverse("traces:session", args=[workspace.slug, sessions[0]])
    else:
        path = reverse("traces:list", args=[workspace.slug]) + "?period=all"
    result = {"spans": new, "sessions": len(sessions), "rejectedSpans": batch.refusals.total()}
    yield Progress(len(spans), len(spans), summary, path, result | {"sessionIds": sessions[:100]})
