"""Grading one real request."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from apps.engine.recording import Recording
from apps.engine.spending.budgets import Payer
from apps.feedback.answers import evidence_of_exchange
from apps.grading.definitions import AgentJudge, Definition, Judge
from apps.grading.grader import Grader
from apps.grading.verdicts import Evidence, Verdict
from apps.monitors.criteria import weigh
from apps.monitors.models import Target
from apps.monitors.targeting import watched
from apps.traces.conversation import exchanges
from apps.traces.models import Source, Turn
from apps.traces.spans import sum_known
from apps.traces.store import store_own_spans

NO_TEXT = "The trace recorded no messages and no tool calls, so there is nothing to grade."


@dataclass
class Request:
    turn: Turn
    evidence: Evidence
    criteria: Sequence[Definition]
    pass_mark: float
    judge_model: str
    verdicts: list[Verdict] = field(default_factory=list)
    calls: list[Recording] = field(default_factory=list)
    session_ids: dict[str, Any] = field(default_factory=dict)  # By the judge's name.
    kept: dict[str, list[Any]] = field(default_factory=dict)

    @property
    def answer(self) -> str:
        return self.evidence.answer

    @property
    def has_text(self) -> bool:
        return bool(
            self.answer or self.evidence.tool_calls or self.evidence.messages[-1]["content"]
        )

    @property
    def graded(self) -> list[tuple[Definition, Verdict]]:
        return list(zip(self.criteria, self.verdicts, strict=False))

    @property
    def passed(self) -> bool | None:
        return weigh(self.graded, self.pass_mark)[0]

    @property
    def score(self) -> float | None:
        return weigh(self.graded, self.pass_mark)[1]

    @property
    def cost(self) -> Decimal | None:
        cost: Decimal | None = sum_known(each.cost for each in self.calls)
        return cost

    @property
    def met_outage(self) -> bool:
        return any(each.spans and not each.has_replies for each in self.calls)

    @property
    def grades(self) -> list[dict[str, Any]]:
        return [
            {"name": criterion.name, "weight": criterion.weight, **vars(verdict)}
            | {"sessionId": self.session_ids.get(criterion.name)}
            | ({"fingerprint": key} if (key := self._fingerprint(criterion)) else {})
            for criterion, verdict in self.graded
        ]

    def _fingerprint(self, criterion: Definition) -> str:
        """Empty unless it is a judge."""
        return criterion.fingerprint(self.judge_model) if isinstance(criterion, Judge) else ""

    def give_up(self, reason: str) -> None:
        self.verdicts = [Verdict.error(reason) for _ in self.criteria]

    async def grade(self, grader: Grader, payer: Payer) -> None:
        if not self.has_text:
            self.give_up(NO_TEXT)
            return
        for criterion in self.criteria:
            if key := self._fingerprint(criterion):
                self.verdicts.append(await self._judge(criterion, key, grader, payer))
            else:
                free = Recording(payer, criterion.name)
                self.verdicts.append(await grader.grade(criterion, self.evidence, free))

    async def _judge(self, judge: Definition, key: str, grader: Grader, payer: Payer) -> Verdict:
        if key in self.kept:
            *said, self.session_ids[judge.name] = self.kept[key]
            return Verdict(*said)
        self.calls.append(recording := Recording(payer, judge.name))
        verdict = await grader.grade(judge, self.evidence, recording)
        session_id = str(recording.session_id) if recording.session_id else None
        self.session_ids[judge.name] = session_id
        if verdict.passed is not None:
            self.kept[key] = [verdict.score, verdict.passed, verdict.reason, session_id]
        return verdict


def requests_of(
    turns: Sequence[Turn],
    criteria: Sequence[Definition],
    targets: Sequence[Target],
    *,
    pass_mark: float,
    judge_model: str,
) -> list[Request]:
    """An agent judge leaves alone a request that only a workflow target took."""
    plain = [each for each in criteria if not isinstance(each, AgentJudge)]
    direct = [each for each in targets if each.kind != Target.Kind.WORKFLOW]
    in_full = {turn.id for turn in turns}
    if turns and len(plain) < len(criteria) and len(direct) < len(targets):
        found = watched(turns[0].workspace_id, direct).filter(id__any=in_full) if direct else ()
        in_full = {turn.id for turn in found}
    return [
        Request(
            each.turn,
            evidence_of_exchange(each),
            criteria if each.turn.id in in_full else plain,
            pass_mark,
            judge_model,
        )
        for each in exchanges(turns)
    ]


def store_calls(requests: Sequence[Request]) -> None:
    if recordings := [each for request in requests for each in request.calls]:
        for recording in recordings:
            recording.forget_text()
        spans = [span for each in recordings for span in each.spans]
        store_own_spans(recordings[0].workspace_id, spans, source=Source.JUDGE)
