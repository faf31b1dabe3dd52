from __future__ import annotations

from typing import TYPE_CHECKING, Any

from evals_site.client.command import (
    WORKSPACE,
    Argument,
    Options,
    command,
    id_or_name,
    read_text,
    say,
)
from evals_site.client.commands import runs
from evals_site.client.watching import follow_operation

if TYPE_CHECKING:
    from evals_site.client.connection import Server

ID = Argument("id", "as `judges tie` printed it", metavar="TIE_ID", type=id_or_name("judge"))


def _agreement(server: Server, calibration_id: str) -> Any:
    report = server.get(f"/calibrations/{calibration_id}")
    say(report["headline"])
    if report["replayCalls"]:
        say(f"A replay would ask for {report['replayCalls']:,} more verdicts.")
    return report


@command(
    "judges list",
    Argument("--tied", "those tied to a question, with their figures", action="store_true"),
    WORKSPACE,
    example="--tied",
)
def list_judges(server: Server, options: Options) -> Any:
    """List the library's judges."""
    if options.tied:
        return list(server.walk("/calibrations", **server.scope(options.workspace)))
    return server.get("/judges")


@command(
    "judges tie",
    Argument("judge", "its id or name in the library, or its name in --dataset", metavar="JUDGE"),
    Argument(
        "--dataset", "take the judge from this dataset", metavar="ID", type=id_or_name("dataset")
    ),
    Argument(
        "--scorecard",
        "the one that reviewers fill in",
        metavar="ID",
        type=id_or_name("scorecard"),
        required=True,
    ),
    Argument("--question", "the key of a scored question", metavar="KEY", required=True),
    Argument("--pass-from", "its lowest passing score; default: 0.5", metavar="0-1", type=float),
    Argument("--judge-model", "default: the latest evaluation's", metavar="M"),
    WORKSPACE,
    example="Correctness --scorecard ID --question KEY",
)
def tie(server: Server, options: Options) -> Any:
    """Tie a judge to the scorecard question that it should agree with."""
    return server.write(
        "/calibrations",
        judge=options.judge,
        datasetId=options.dataset,
        scorecardId=options.scorecard,
        questionKey=options.question,
        passFrom=options.pass_from,
        judgeModel=options.judge_model,
        workspaceId=server.workspace(options.workspace),
    )


@command("judges untie", ID, example="TIE_ID")
def untie(server: Server, options: Options) -> Any:
    """Untie a judge. Ratings and verdicts are kept."""
    return server.write(f"/calibrations/{options.id}", "DELETE")


@command(
    "judges agreement",
    ID,
    Argument("--disagreements", "add those of the tuning part", action="store_true"),
    example="TIE_ID --disagreements",
)
def agreement(server: Server, options: Options) -> Any:
    """Print how well a judge agrees with reviewers."""
    report = _agreement(server, options.id)
    if options.disagreements:
        report["disagreements"] = list(server.walk(f"/calibrations/{options.id}/disagreements"))
    return report


@command(
    "judges replay",
    ID,
    Argument("--instructions", "edited instructions to try", metavar="FILE"),
    Argument("--output", "another output to try", choices=("score", "pass_fail")),
    Argument("--pass-mark", "another pass mark to try", metavar="0-1", type=float),
    Argument("--judge-model", "another model to try", metavar="M"),
    example="TIE_ID --instructions polite.txt",
)
def replay(server: Server, options: Options) -> Any:
    """Judge the rated answers that lack a verdict, optionally with an edit, and wait."""
    started = server.write(
        f"/calibrations/{options.id}/replay",
        instructions=options.instructions and read_text(options.instructions),
        output=options.output,
        passMark=options.pass_mark,
        model=options.judge_model,
    )
    follow_operation(server, started["id"])
    return _agreement(server, options.id)


@command("judges save", ID, example="TIE_ID")
def save(server: Server, options: Options) -> Any:
    """Make the replayed edit the judge: in the library, and in datasets' drafts."""
    return server.write(f"/calibrations/{options.id}/save")


@command("judges discard", ID, example="TIE_ID")
def discard(server: Server, options: Options) -> Any:
    """Drop a judge's unsaved edit."""
    return server.write(f"/calibrations/{options.id}/discard")


@command("runs corrected", runs.ID, example="RUN_ID")
def corrected(server: Server, options: Options) -> Any:
    """Print a run's pass rates, corrected for its judges' errors."""
    return server.get(f"/runs/{options.id}/corrected")
