"""CSV that a spreadsheet opens as text and numbers, never as formulas."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import chain

from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header

from apps.core.batches import batched

FORMULA_STARTS = tuple("=+-@＝＋－＠")
CHUNK = 64 * 1024


def looks_like_formula(text: str) -> bool:
    return text.startswith(("\t", "\r")) or text.lstrip().startswith(FORMULA_STARTS)


def _cell(value: object) -> object:
    if isinstance(value, str):
        # Text that already has the apostrophe gains another, so that reading it back is exact.
        return f"'{value}" if looks_like_formula(value.lstrip("'")) else value
    if isinstance(value, Decimal):
        return f"{value.normalize():f}"
    return value.isoformat() if isinstance(value, datetime) else value


def unescape(text: str) -> str:
    """A cell as it was before this module wrote it."""
    return text[1:] if text[:1] == "'" and looks_like_formula(text.lstrip("'")) else text


def line_chunks(lines: Iterable[str]) -> Iterator[str]:
    """Many lines at a time, since each chunk is a write to the socket."""
    for some in batched(lines, 100):
        yield "\n".join(some) + "\n"


def csv_chunks(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    buffer = io.StringIO()
    buffer.write("\ufeff")  # Without it, Excel reads UTF-8 as the local code page.
    writer = csv.writer(buffer)
    for row in chain([header], rows):
        writer.writerow(map(_cell, row))
        if buffer.tell() >= CHUNK:
            yield buffer.getvalue()
            buffer.seek(0)
            buffer.truncate()
    yield buffer.getvalue()


def download(name: str, chunks: Iterable[str | bytes]) -> StreamingHttpResponse:
    kind = "text/csv; charset=utf-8" if name.endswith(".csv") else "application/octet-stream"
    disposition = content_disposition_header(as_attachment=True, filename=" ".join(name.split()))
    return StreamingHttpResponse(chunks, kind, headers={"Content-Disposition": disposition or ""})
