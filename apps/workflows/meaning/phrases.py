"""Names groups of chats by the phrases that set each apart from the others."""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, count

Phrase = tuple[str, ...]

MAX_TEXTS, MAX_CHARACTERS = 50, 300
MAX_WORDS, MAX_LENGTH = 4, 40
# Two words say more than one, though fewer chats share them.
WEIGHT_BY_WORDS = (0, 1.0, 2.5, 3.0, 2.6)
UNNAMED = "Other chats"
# A phrase may hold these but not start or end with one. The usual lists are no good here: they
# drop "top", "back", "bill" and "amount".
FILLER_WORDS = """
a about after all also am an and any anything are aren't as at be because been before being but by
can can't cannot could did didn't do does doesn't doing don't for from get getting give go going
got had has hasn't have haven't having he hello help her here hey hi him his how i i'd i'll i'm
i've if in into is isn't it it's its just know let like long make many may me might much my need
no not now of on one or our please possible really she should so some something still tell than
thank thanks that that's the their them then there there's these they think this those to too
tried trying us use using very want was wasn't way we were what what's when where which who why
will with won't would yet you your
"""
FILLER = frozenset(FILLER_WORDS.split())


def name_groups(groups: Sequence[Sequence[str]], taken: Sequence[str] = ()) -> list[str]:
    """A name for each group of texts (most typical first), unlike each other and those taken."""
    shares = [_shares(texts[:MAX_TEXTS]) for texts in groups]
    everywhere: Counter[Phrase] = Counter()
    for share in shares:
        everywhere.update(share)
    used = {name.casefold() for name in taken}
    names = []
    for share in shares:
        name = next(n for n in _names(share, everywhere) if n.casefold() not in used)
        used.add(name.casefold())
        names.append(name)
    return names


def _names(share: dict[Phrase, float], everywhere: Counter[Phrase]) -> Iterator[str]:
    """Names from best to worst, without end."""

    def score(phrase: Phrase) -> float:
        special = math.sqrt(share[phrase] / everywhere[phrase])
        return share[phrase] * special * WEIGHT_BY_WORDS[len(phrase)]

    ranked = sorted(share, key=score, reverse=True)[:10]
    names = []
    for phrase in ranked:
        name = " ".join(phrase)
        # One word is rarely enough, so it gets a companion if a good one exists.
        others = [p for p in ranked if not any(_same_stem(phrase[0], word) for word in p)]
        if len(phrase) == 1 and others and score(others[0]) >= score(phrase) / 4:
            longer = f"{name}, {' '.join(others[0])}"
            name = longer if len(longer) <= MAX_LENGTH else name
        names.append((name[0].upper() + name[1:])[:MAX_LENGTH].strip())
    names = names or [UNNAMED]
    return chain(names, (f"{names[0]} {number}" for number in count(2)))


def _same_stem(one: str, other: str) -> bool:
    return one.startswith(other[:4]) or other.startswith(one[:4])


def _shares(texts: Sequence[str]) -> dict[Phrase, float]:
    """The share of the texts that hold each phrase."""
    counts = Counter(phrase for text in texts for phrase in dict.fromkeys(_phrases(text)))
    # A phrase that only one text holds is used only when no text shares any.
    return {phrase: (times - 0.9) / len(texts) for phrase, times in counts.items()}


def _phrases(text: str) -> Iterator[Phrase]:
    marked = "".join(map(_letter_or_break, text[:MAX_CHARACTERS].lower()))
    for clause in marked.split("|"):
        words = [word for each in clause.split() if (word := each.strip("'-"))]
        for start in range(len(words)):
            for end in range(start + 1, min(start + MAX_WORDS, len(words)) + 1):
                if not any(w in FILLER or len(w) < 2 for w in (words[start], words[end - 1])):
                    yield tuple(words[start:end])


def _letter_or_break(character: str) -> str:
    # Marks are the vowels of many scripts. Digits break a phrase: they are often personal.
    if character in " '-" or unicodedata.category(character)[0] in "LM":
        return character
    return "'" if character == "’" else "|"
