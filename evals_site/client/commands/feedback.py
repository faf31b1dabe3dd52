from __future__ import annotations

from typing import TYPE_CHECKING, Any

from evals_site.client.command import WORKSPACE, Argument, Options, command, identifier
from evals_site.client.commands import traces

if TYPE_CHECKING:
    from evals_site.client.connection import Server

YES_OR_NO = (
    Argument("--yes", "it was good", dest="positive", action="store_const", const=True),
    Argument("--no", "it was not", dest="positive", action="store_const", const=False),
)


@command(
    "feedback list",
    Argument("--trace", "on this turn", metavar="ID", type=identifier),
    Argument("--session", "on this session or its turns", metavar="ID", type=identifier),
    Argument("--workflow", "its id or name", metavar="W"),
    *YES_OR_NO,
    Argument("--with-comment", "only those with one", action="store_const", const=True),
    *traces.PAGING,
    WORKSPACE,
    example="--no --with-comment",
)
def list_feedback(server: Server, options: Options) -> Any:
    """List feedback, newest first."""
    query = {
        "traceId": options.trace,
        "sessionId": options.session,
        "workflow": options.workflow,
        "positive": options.positive,
        "hasComment": options.with_comment,
        "cursor": options.cursor,
        **server.scope(options.workspace),
    }
    if options.all:
        return {"items": server.walk("/feedback", **query), "nextCursor": None}
    return server.get("/feedback", limit=options.limit, **query)


@command(
    "feedback send",
    Argument("trace", "the trace, which need not have arrived", metavar="TRACE_ID"),
    Argument("--span", "for one call of it", metavar="SPAN_ID"),
    Argument("--whole-session", "for its whole session", action="store_true"),
    Argument("--user", "who said it", metavar="USER_ID"),
    *YES_OR_NO,
    Argument("--score", "from 0 to 1", metavar="N", type=float),
    Argument("--comment", "in words", metavar="TEXT"),
    WORKSPACE,
    example='TRACE_ID --user user-1 --no --comment "Wrong order"',
)
def send_feedback(server: Server, options: Options) -> Any:
    """Send an end user's feedback on a trace. Sending it again updates it."""
    return server.write(
        "/feedback",
        traceId=options.trace,
        spanId=options.span,
        wholeSession=options.whole_session,
        userId=options.user,
        positive=options.positive,
        score=options.score,
        comment=options.comment,
        workspaceId=server.workspace(options.workspace),
    )


@command("feedback enabled", example="")
def is_enabled(server: Server, options: Options) -> Any:
    """Say whether Evals is on for the deployment."""
    return server.get("/feedback/enabled")
