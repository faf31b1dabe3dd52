from apps.core.text import storable
from apps.engine.sandbox import api as sandbox
from apps.grading.definitions import CodeVerifier
from apps.grading.verdicts import Evidence, Verdict


async def verify(criterion: CodeVerifier, evidence: Evidence) -> Verdict:
    task = {
        "prompt": evidence.messages[-1]["content"],
        "expected": evidence.expected,
        "context": dict(evidence.context),
        "metadata": dict(evidence.metadata),
        "tool_calls": list(evidence.tool_calls),
    }
    folders, limits = await evidence.folders(), sandbox.Limits(seconds=criterion.seconds)
    checked = await sandbox.run_check(criterion.code, evidence.answer, task, folders, limits)
    value, reason = checked.value, storable(checked.reason)
    if value is None:
        return Verdict.error(reason)
    reason = reason or f"The check returned {value}."
    if isinstance(value, bool):
        return Verdict.of(value, reason)
    return Verdict(value, value >= criterion.pass_mark, reason)
