"""Text as the words that search finds it by, in any script."""

import string
import unicodedata

import regex

INDEXED_CHARACTERS = 100_000
LONGEST_WORD = 64
MOST_WORDS = 60_000  # PostgreSQL holds a megabyte of them.
SHORTEST_PREFIX = 4

# These are written without spaces, or with endings attached, so they are indexed in pairs.
UNSPACED = (
    r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
)
LETTER = r"\p{L}\p{N}\p{M}"
WORD = regex.compile(rf"(?V1)([[{UNSPACED}]&&[{LETTER}]]+)|([[{LETTER}]--[{UNSPACED}]]+)")
ACCENTS = regex.compile("[\u0300-\u036f\ufe00-\ufe0f]")
ASCII_WORDS = bytes(
    code if chr(code) in string.ascii_letters + string.digits else 32 for code in range(256)
).lower()


def _runs(text: str) -> list[tuple[str, str]]:
    """Pairs of which one is filled: a run of unspaced script, or a word."""
    bare = ACCENTS.sub("", unicodedata.normalize("NFKD", text[:INDEXED_CHARACTERS]).casefold())
    return WORD.findall(unicodedata.normalize("NFC", bare)[:INDEXED_CHARACTERS])


def as_vector(*texts: str) -> str:
    """A `tsvector` literal."""
    words: set[str] = set()
    for text in texts:
        if text.isascii():
            words.update(text[:INDEXED_CHARACTERS].encode().translate(ASCII_WORDS).decode().split())
            continue
        for run, word in _runs(text):
            words.update([word] if word else (run[at : at + 2] for at in range(len(run))))
    return " ".join([word[:LONGEST_WORD] for word in words][:MOST_WORDS])


def as_query(text: str) -> str:
    """A `tsquery` literal that wants every word. Empty if the text holds none."""
    terms = []
    for run, word in _runs(text):
        if word:
            is_stem = word.isalpha() and len(word) >= SHORTEST_PREFIX
            terms.append(word[:LONGEST_WORD] + (":*" if is_stem else ""))
        elif len(run) == 1:
            terms.append(f"{run}:*")
        else:
            terms += (run[at : at + 2] for at in range(len(run) - 1))
    return " & ".join(dict.fromkeys(terms))
