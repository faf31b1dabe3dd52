"""Files chats by meaning.

Kernel ridge regression ranks the workflows. Being the best is not enough: a chat must also be
nearly as close to the workflow as the workflow's own examples are to each other.
"""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from apps.workflows.meaning.space import Space, Vectors, distinct, likeness, unit

Key = TypeVar("Key", bound=Hashable)

MAX_MATCHES = 5
CHUNK = 512
# The regression takes cubic time, so large workflows give it only a sample.
MAX_ROWS = 3000
SHARPNESS, RIDGE = 2.0, 0.1
# Similarities from here on are those of a `Space`, so they suit any model.
RELATED = 0.5
NEAR_IDENTICAL = 0.7
# A denial covers the chats that are this much nearer to it than to any example.
DENIAL_REACH = 0.65
# The bar rises with the examples' likeness, which is assumed to be low while there are few.
BAR_BASE, BAR_SHARE, FIRST_LIKENESS = 0.16, 0.37, 0.2
# Scores grow with examples, so a new workflow would lose its chats to well taught neighbours.
HEAD_START = 2.5
# Chance matches, in units of noise, grow with the number of examples to match.
CHANCE, CHANCE_GROWTH = 2.2, 0.35
# A further workflow needs this share of the best score, and then either a high score or a part
# of the chat that the earlier ones do not explain. A mere runner-up has neither.
CONTENDER, HIGH_SCORE, OWN_PART = 0.3, 0.55, 0.36
# Log odds of being right, from the lead over the runner-up and the height over the bar.
CONFIDENCE = (-0.5, 8.0, 2.0)


class Lessons(NamedTuple):
    """What one workflow is taught, as rows from the embedder."""

    examples: Vectors  # Its name, description, examples and confirmed chats.
    denied: Vectors | None = None


@dataclass(frozen=True)
class _Profile:
    examples: Vectors
    denied: Vectors
    centre: Vectors
    bar: float

    def denies(self, chat: Vectors) -> bool:
        nearest = (self.denied @ chat).max(initial=-1)
        if nearest < NEAR_IDENTICAL:
            return False
        return bool(1 - nearest <= DENIAL_REACH * (1 - (self.examples @ chat).max()) + 1e-4)

    def height(self, chat: Vectors, score: float) -> float:
        """How far the chat is over the bar."""
        return float(score + self.centre @ chat + (self.examples @ chat).max()) / 3 - self.bar


class Filer(Generic[Key]):
    def __init__(self, space: Space, workflows: Mapping[Key, Lessons]) -> None:
        self._space = space
        self._keys = [key for key, lessons in workflows.items() if len(lessons.examples)]
        if not self._keys:
            return
        total = sum(len(workflows[key].examples) for key in self._keys)
        chance = space.noise * (CHANCE + CHANCE_GROWTH * math.log(min(total, MAX_ROWS)))
        self._profiles = [_profile(space, workflows[key], chance) for key in self._keys]
        self._boosts = np.array([1 + HEAD_START / len(each.examples) for each in self._profiles])
        self._rows, self._weights = _regress(space, [each.examples for each in self._profiles])

    def file(self, vectors: Vectors) -> list[list[tuple[Key, float]]]:
        """Each chat's workflows and confidences, best first. Empty when nothing fits."""
        if not self._keys:
            return [[] for _ in vectors]
        filed: list[list[tuple[Key, float]]] = []
        for start in range(0, len(vectors), CHUNK):
            chats = self._space.centre(vectors[start : start + CHUNK])
            filed += map(self._matches, chats, _kernel(chats, self._rows) @ self._weights)
        return filed

    def _matches(self, chat: Vectors, scores: Vectors) -> list[tuple[Key, float]]:
        boosted = scores * self._boosts
        ranked = [
            (int(index), float(boosted[index]))
            for index in np.argsort(-boosted, kind="stable")[: 2 * MAX_MATCHES]
            if scores[index] > 0 and not self._profiles[index].denies(chat)
        ]
        matches: list[tuple[Key, float]] = []
        centres: list[Vectors] = []
        confidence = 1.0
        for place, (index, score) in enumerate(ranked):
            if score < CONTENDER * ranked[0][1] or len(matches) == MAX_MATCHES:
                break
            profile = self._profiles[index]
            height = profile.height(chat, scores[index])
            if centres and scores[index] < HIGH_SCORE:
                # Two subjects dilute each other, so its own part stands in for the bar.
                if _own_part(chat, profile.centre, centres) < OWN_PART:
                    continue
            elif height < 0:
                continue
            lead = score - (ranked[place + 1][1] if place + 1 < len(ranked) else 0)
            odds = CONFIDENCE[0] + CONFIDENCE[1] * lead + CONFIDENCE[2] * height
            confidence = min(confidence, 1 / (1 + math.exp(-odds)))
            matches.append((self._keys[index], confidence))
            centres.append(profile.centre)
        return matches


def _profile(space: Space, lessons: Lessons, chance: float) -> _Profile:
    examples = space.centre(distinct(lessons.examples)[0])
    denied = examples[:0] if lessons.denied is None else space.centre(lessons.denied)
    others = len(examples) - 1
    measured = float(likeness(examples).mean()) if others else 0
    typical = (others * measured + 2 * FIRST_LIKENESS) / (others + 2)
    bar = max(chance, BAR_BASE + BAR_SHARE * typical)
    return _Profile(examples, denied, unit(examples.sum(axis=0)), bar)


def _own_part(chat: Vectors, centre: Vectors, earlier: list[Vectors]) -> float:
    """The chat's similarity to what sets this workflow apart from the earlier ones."""
    if max(float(each @ centre) for each in earlier) >= RELATED:
        return 0
    basis = np.linalg.qr(np.array(earlier).T)[0]
    return float(chat @ unit(centre - basis @ (centre @ basis)))


def _kernel(left: Vectors, right: Vectors) -> Vectors:
    return np.asarray(np.exp(SHARPNESS * (left @ right.T - 1)), dtype=np.float32)


def _sample(workflows: list[Vectors]) -> list[Vectors]:
    """Small workflows keep every row, and the rest share the room that is left."""
    room, sampled = MAX_ROWS, list(workflows)
    for done, index in enumerate(np.argsort([len(rows) for rows in workflows], kind="stable")):
        rows = workflows[index]
        count = min(len(rows), max(1, room // (len(workflows) - done)))
        sampled[index] = rows[np.linspace(0, len(rows) - 1, count).round().astype(int)]
        room -= count
    return sampled


def _regress(space: Space, workflows: list[Vectors]) -> tuple[Vectors, Vectors]:
    from scipy.linalg import cho_factor, cho_solve

    sampled = _sample(workflows)
    rows, places = distinct(np.vstack(sampled))
    # Unrelated texts teach "none of these", unless a workflow happens to be about them.
    nothing = space.unrelated[(space.unrelated @ rows.T).max(axis=1) < RELATED]
    rows = np.vstack([rows, nothing])
    targets = np.zeros((len(rows), len(sampled)), dtype=np.float32)
    targets[places, np.repeat(np.arange(len(sampled)), [len(each) for each in sampled])] = 1
    kernel = _kernel(rows, rows)
    kernel[np.diag_indices(len(rows))] += RIDGE
    return rows, cho_solve(cho_factor(kernel, overwrite_a=True), targets)
