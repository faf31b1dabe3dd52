import re
import stat

import psutil
import pytest

from tests.support.factories import JUDGE
from tests.support.live import LiveServer, wait_for
from tests.support.model_server import Reply, add_up, verdict


@pytest.fixture(scope="module")
def server(tmp_path_factory, model_server):
    with LiveServer(
        tmp_path_factory.mktemp("a folder, with a long and awkward name"),
        model_server.environment(),
    ) as server:
        server.start(from_nothing=True)
        server.bootstrap()
        yield server


def test_the_first_start_prints_the_owners_link_and_keeps_the_data_private(server):
    assert re.search(rf"{server.origin}/setup/\w+/", server.log)
    assert stat.S_IMODE(server.data_dir.stat().st_mode) == 0o700
    listening = {
        connection.laddr
        for process in server.processes()
        for connection in process.net_connections("tcp")
        if connection.status == psutil.CONN_LISTEN
    }
    assert listening == {("127.0.0.1", server.port)}


def test_a_second_launcher_on_the_same_folder_is_refused(server):
    done = server.manage("up")
    assert done.returncode == 1
    assert "already running" in done.stderr


@pytest.mark.parametrize(
    "victim", ["evals_site.celery", "postgres", ""], ids=["worker", "database", "all"]
)
def test_a_run_finishes_by_itself_after_kill_9(server, models, victim):
    models["slow"] = lambda request: Reply(add_up(request), delay=0.05)
    models["judge"] = Reply(verdict(), delay=0.05)
    tasks = "prompt\n" + "".join(f"{n} + 1\n" for n in range(150))
    dataset = server.evals("datasets", "import", "-", "--name", "Kill", stdin=tasks)["id"]
    criteria = str([JUDGE]).replace("'", '"')
    server.evals("criteria", "set", "--dataset", dataset, "--file", "-", stdin=criteria)
    server.evals("datasets", "save", dataset)
    design = ("--dataset", dataset, "--model", "openai:slow", "--judge-model", "openai:judge")
    benchmark = server.evals("benchmark", "create", "--name", "Kill", *design)["id"]
    run = server.evals("runs", "start", benchmark, "--concurrency", 4)["id"]
    wait_for(lambda: server.get(f"/runs/{run}/progress")["done"] > 30)
    stored = {each["prompt"] for each in server.evals("runs", "tasks", run) if each["answer"]}

    server.kill(victim)
    assert len(models.asked("judge")) < 150
    if not victim:
        server.start()
    wait_for(server.is_healthy)
    assert server.evals("runs", "watch", run)["values"][0]["passed"] == 150
    asked = [request.prompt for request in models.asked("slow")]
    assert {asked.count(prompt) for prompt in stored} == {1}


def test_sigterm_stops_everything(server):
    processes = server.processes()
    assert server.stop() == 0
    assert not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in processes)
    assert "Traceback" not in server.log.rpartition("is ready")[2]
