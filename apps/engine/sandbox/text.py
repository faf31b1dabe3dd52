"""Makes the guest's text safe to show and to store."""

from pathlib import Path


def tidy(text: str, limit: int) -> str:
    if len(text) > limit:
        text = f"{text[:limit]}\n[Cut at {limit:,} characters.]"
    # PostgreSQL stores neither NUL nor half a surrogate pair.
    return text.encode(errors="replace").decode().replace("\0", "\ufffd")


def read_printed(path: Path, limit: int) -> str:
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        return tidy(file.read(limit + 1), limit)
