"""Saves the sample workspace as this release stores it, with what the API says of it."""

import json
import tempfile
import zipfile
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from pathlib import Path
from urllib.parse import urlencode

from tests.support.live import LiveServer, wait_for

FOLDER, REPLIES = Path(__file__).parent, "replies.json"
EVERYWHERE = urlencode({"workspaceScope": '{"kind": "all"}'})
OF_THE_MOMENT = ("window", "nextCursor")
UNFINISHED = """SELECT 1 FROM core_operation WHERE finished_at IS NULL
    UNION ALL SELECT 1 FROM runs_run WHERE finished_at IS NULL OR awaits_spans
    UNION ALL SELECT 1 FROM monitors_result WHERE state = 'waiting'
    UNION ALL SELECT 1 FROM traces_unfinished"""


def server_in(folder):
    """With no embedding model, which would file the chats afresh."""
    return LiveServer(folder, {"EVALS_EMBEDDING_MODEL": "/no-such-model"})


def _paths(server):
    """Only those whose replies do not depend on the day that they are asked."""

    def ids(path):
        reply = server.get(f"{path}?{EVERYWHERE}")
        items = reply if isinstance(reply, list) else reply["items"]
        return [each["id"] for each in items]

    today = datetime.now(UTC).date()
    period = f"{EVERYWHERE}&from={today - timedelta(80)}&to={today}"
    yield from (f"{path}?{period}" for path in ("/traces/sessions", "/analytics/series"))
    yield from (f"/traces/sessions?{period}&query=refund", f"/feedback?{EVERYWHERE}")
    yield from (f"/traces/sessions/{each}/turns" for each in ids("/traces/sessions")[:10])
    for dataset in ids("/datasets"):
        yield from (f"/datasets/{dataset}/{part}" for part in ("items", "versions"))
    for evaluation in ids("/benchmarks"):
        for run in ids(f"/benchmarks/{evaluation}/runs"):
            yield from (f"/runs/{run}/{part}" for part in ("status", "tasks"))
    yield from (f"/scorecards/{each}/ratings" for each in ids("/scorecards"))
    yield from (f"/monitors/{each}/grades" for each in ids("/monitors"))
    yield from (f"/agents/{each}" for each in ids("/agents"))
    yield from (f"/skills/{each}" for each in ids("/skills"))


def _lasting(reply):
    if isinstance(reply, list):
        return reply
    return {name: value for name, value in reply.items() if name not in OF_THE_MOMENT}


def main():
    target = FOLDER / f"{version('evals-site')}.zip"
    with tempfile.TemporaryDirectory() as folder, server_in(folder) as server:
        server.start("--demo")
        server.bootstrap()
        wait_for(lambda: not server.sql(UNFINISHED), 600, every=1)
        replies = {path: _lasting(server.get(path)) for path in _paths(server)}
        server.sql("UPDATE accounts_apikey SET revoked_at = now()")
        done = server.manage("backup", target)
        assert done.returncode == 0, done.stderr
    with zipfile.ZipFile(target, "a", zipfile.ZIP_DEFLATED) as backup:
        backup.writestr(REPLIES, json.dumps(replies))
    target.chmod(0o644)
    print(f"Recorded {len(replies)} replies in {target}.")


if __name__ == "__main__":
    main()
