"""What the user of a chat asked for."""

import re
from collections.abc import Iterator, Sequence
from uuid import UUID

from apps.traces.conversation import bare_exchanges
from apps.traces.models import Turn
from apps.workflows.meaning.phrases import FILLER
from apps.workflows.taxonomy import LONGEST_TEXT, one_line

# Of a long chat it reads the start, which says why it began, and the end, where it is now.
FIRST_TURNS, LAST_TURNS = 6, 6
PLEASANTRIES = "afternoon bye cheers evening good goodbye great morning ok okay question sure yes"
SMALL_TALK = FILLER | set(PLEASANTRIES.split())
# A greeting in any language is shorter.
SHORTEST_REQUEST = 15
WORD = re.compile(r"[^\W\d]+(?:'\w+)?")


def requests_of(session_ids: Sequence[UUID]) -> dict[UUID, list[str]]:
    """Each chat's messages without the small talk, its main request first."""
    said: dict[UUID, list[str]] = {each: [] for each in session_ids}
    for turn, text in questions(_ends(session_ids) if session_ids else []):
        said[turn.session_id].append(text)
    return {session_id: _ranked(texts) for session_id, texts in said.items()}


def questions(turns: Sequence[Turn]) -> Iterator[tuple[Turn, str]]:
    """In the form that they would have as examples."""
    for exchange in bare_exchanges(turns):
        if text := one_line(exchange.question[: 4 * LONGEST_TEXT])[:LONGEST_TEXT].strip():
            yield exchange.turn, text


def _ends(session_ids: Sequence[UUID]) -> list[Turn]:
    its_turns = f"""SELECT id, trace_id, session_id, input_span, output_span, started_at
        FROM {Turn._meta.db_table} WHERE session_id = chat.id AND input_span IS NOT NULL"""
    return list(
        Turn.objects.raw(
            f"""SELECT turn.* FROM unnest(%s::uuid[]) chat(id), LATERAL (
                    ({its_turns} ORDER BY started_at LIMIT %s)
                    UNION ({its_turns} ORDER BY started_at DESC LIMIT %s)
                ) turn ORDER BY started_at, trace_id""",
            [list(session_ids), FIRST_TURNS, LAST_TURNS],
        )
    )


def _ranked(texts: list[str]) -> list[str]:
    texts = list(dict.fromkeys(texts))
    telling = [text for text in texts if not _is_small_talk(text)] or texts[:1]
    return sorted(telling, key=lambda text: -min(len(text), SHORTEST_REQUEST))


def _is_small_talk(text: str) -> bool:
    return SMALL_TALK.issuperset(WORD.findall(text.lower().replace("’", "'")))
