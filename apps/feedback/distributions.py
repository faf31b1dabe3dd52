"""What a question's ratings add up to. The unit is the answer: its ratings are averaged first."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from apps.feedback.questions import Question
from apps.grading.statistics.agreement import Level, Units, krippendorff_alpha
from apps.grading.statistics.intervals import Interval, Sample, mean, score_interval

FEWEST_RATED_TWICE = 10
RELIABLE, TENTATIVE = 0.8, 0.667  # Krippendorff's own bounds.
# What an answer's reviewers said, as JSON values with commas between, and how many answers got it.
Patterns = Mapping[str, int]


class Estimate(NamedTuple):
    value: float
    interval: Interval
    answers: int


def estimate(sample: Sample) -> Estimate | None:
    if (value := mean(sample)) is None:
        return None
    return Estimate(value, score_interval(sample), round(sum(sample.values())))


class Share(NamedTuple):
    label: str
    value: float
    interval: Interval


class Distribution(NamedTuple):
    answers: int
    shares: list[Share]
    score: Estimate | None


@dataclass(frozen=True)
class Agreement:
    choice: str | None  # Of many choices, each is a yes or no of its own.
    alpha: float | None
    rated_twice: int

    @property
    def is_too_few(self) -> bool:
        return self.rated_twice < FEWEST_RATED_TWICE

    @property
    def tone(self) -> str:
        if self.alpha is None:
            return ""
        return "good" if self.alpha >= RELIABLE else "warn" if self.alpha >= TENTATIVE else "bad"

    @property
    def reading(self) -> str:
        if self.is_too_few:
            return (
                "Too few answers have two ratings to measure agreement: "
                f"{self.rated_twice} of the {FEWEST_RATED_TWICE} needed."
            )
        if self.alpha is None:
            return "Every rating is the same, so agreement cannot be told from chance."
        if self.alpha <= 0:
            return "Reviewers agree no more than they would by chance."
        return {
            "good": "Reviewers agree well.",
            "warn": "Reviewers agree enough for tentative conclusions.",
            "bad": "Reviewers agree too little to rely on it.",
        }[self.tone]


class Counts:
    """Works on one question's patterns. Most recur, so each is read only once."""

    def __init__(self, question: Question, patterns: Patterns) -> None:
        self.question, self.patterns = question, patterns
        self.said: dict[str, list[Any]] = {each: json.loads(f"[{each}]") for each in patterns}
        self.shares = {pattern: self._shares(said) for pattern, said in self.said.items()}
        self.scores = {pattern: self._score(said) for pattern, said in self.said.items()}

    def _shares(self, said: list[Any]) -> list[tuple[int, float]]:
        picked = (
            [choice for each in said for choice in each] if self.question.kind == "many" else said
        )
        return [(choice, picked.count(choice) / len(said)) for choice in set(picked)]

    def _score(self, said: list[Any]) -> float | None:
        scores = [each for each in map(self.question.score_of, said) if each is not None]
        return sum(scores) / len(scores) if scores else None

    def distribution(self, patterns: Patterns) -> Distribution:
        samples: dict[int, dict[float, float]] = defaultdict(lambda: defaultdict(float))
        scores: dict[float, float] = defaultdict(float)
        for pattern, count in patterns.items():
            for choice, share in self.shares[pattern]:
                samples[choice][share] += count
            if (score := self.scores[pattern]) is not None:
                scores[score] += count
        answers, shares = sum(patterns.values()), []
        for choice, label in self.question.choices:
            sample = {**samples[choice], 0.0: answers - sum(samples[choice].values())}
            if found := estimate(sample):
                shares.append(Share(label, found.value, found.interval))
        return Distribution(answers, shares, estimate(scores))

    def _rated_twice(self) -> list[tuple[list[Any], int]]:
        return [(said, self.patterns[each]) for each, said in self.said.items() if len(said) > 1]

    def disagreements(self) -> int:
        return sum(count for said, count in self._rated_twice() if said.count(said[0]) < len(said))

    def agreement(self) -> list[Agreement]:
        pairs = self._rated_twice()
        size = sum(count for _, count in pairs)
        if size < FEWEST_RATED_TWICE:
            return [Agreement(None, None, size)]
        if self.question.kind != "many":
            level: Level = "ordinal" if self.question.kind == "scale" else "nominal"
            units = {tuple(said): count for said, count in pairs}
            return [Agreement(None, krippendorff_alpha(units, level), size)]
        return [
            Agreement(label, krippendorff_alpha(_ticks(pairs, choice), "nominal"), size)
            for choice, label in self.question.choices
        ]


def _ticks(pairs: list[tuple[list[Any], int]], choice: int) -> Units:
    units: Counter[tuple[float, ...]] = Counter()
    for said, count in pairs:
        units[tuple(choice in each for each in said)] += count
    return units
