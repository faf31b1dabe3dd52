"""A judge that opens the files and runs Python before it decides."""

from apps.engine.prompts import Prompt
from apps.engine.tools.loop import ToolLoop
from apps.engine.tools.workbench import Workbench
from apps.grading.definitions import AgentJudge
from apps.grading.llm_judge import judge_messages, read_verdict
from apps.grading.verdicts import Evidence, Verdict


async def judge_with_tools(judge: AgentJudge, evidence: Evidence, loop: ToolLoop) -> Verdict:
    bench = Workbench(await evidence.folders(), writes_output=False)
    prompt = Prompt(judge_messages(judge, evidence, files=bench.listing()))
    with loop.recording.whole_request(prompt.messages):
        reply, _ = await loop.run(prompt, bench.tools(["read_files", "python"]))
        loop.recording.answered(reply)
    return read_verdict(judge, reply)
