"""`evals-site web` and three `evals-site worker`, as if each had a machine of its own."""

import json
import signal
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import pytest

from evals_site.errors import OperatorError
from tests.support.cluster import BUCKET, install_servers, running_cluster
from tests.support.limited_provider import allowing
from tests.support.live import wait_for
from tests.support.model_server import Reply, add_up

SLOTS = 8  # In each worker.
SHARES = "SELECT count(*) FROM runs_attempt WHERE run_id = %s GROUP BY lease_id"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, model_server):
    try:
        install_servers()
    except OperatorError as error:
        pytest.skip(f"The servers could not be fetched from conda-forge: {error}")
    environment = model_server.environment() | {"EVALS_WORKER_CONCURRENCY": str(SLOTS)}
    folder = tmp_path_factory.mktemp("cluster")
    with running_cluster(folder, workers=3, environment=environment) as started:
        yield started


@pytest.fixture
def web(cluster, models):
    models["slow"] = lambda request: Reply(add_up(request), delay=0.25)
    return cluster.web


def evaluation(web, file, model="openai:slow", stdin=None):
    dataset = web.evals("datasets", "import", file, "--name", "Sums", stdin=stdin)["id"]
    web.evals("datasets", "save", dataset)
    flags = ("--name", "Sums", "--dataset", dataset, "--model", model)
    return dataset, web.evals("benchmark", "create", *flags)["id"]


def start_sums(web, tasks, model="openai:slow"):
    rows = "prompt,expected\n" + "".join(f"What is {n} + 1?,{n + 1}\n" for n in range(tasks))
    _, benchmark = evaluation(web, "-", model, rows)
    return web.evals("runs", "start", benchmark, "--concurrency", 200)["id"]


def passed(web, run):
    return web.evals("runs", "watch", run)["values"][0]["passed"]


def test_files_reach_every_worker_through_the_bucket_alone(cluster, web):
    with zipfile.ZipFile(web.folder / "tasks.zip", "w") as archive:
        rows = "".join(f"Add these up.,{n + 40},{n}/terms.txt\n" for n in range(48))
        archive.writestr("manifest.csv", f"prompt,expected,input_files\n{rows}")
        for n in range(48):
            archive.writestr(f"{n}/terms.txt", f"{n} and 40")
    dataset, benchmark = evaluation(web, "tasks.zip")
    run = web.evals("runs", "start", benchmark, "--concurrency", 200)["id"]
    assert (passed(web, run), len(web.sql(SHARES, run)) > 1) == (48, True)

    address = f"{web.origin}/api/v1/evals/datasets/{dataset}/export?format=zip"
    exported = zipfile.ZipFile(
        BytesIO(web.http.get(address, headers={"X-API-Key": web.key}).content)
    )
    assert b"7 and 40" in map(exported.read, exported.namelist())
    assert cluster.s3.list_objects_v2(Bucket=BUCKET, Prefix="files/content/")["KeyCount"] == 48
    assert [each.folder for each in (web, *cluster.workers) if each.data_dir.exists()] == []


def test_every_worker_does_a_fair_share(web, models):
    models["slower"] = lambda request: Reply(add_up(request), delay=0.6)
    run = start_sums(web, 5 * 3 * SLOTS, "openai:slower")
    assert (passed(web, run), len(models.requests)) == (120, 120)
    shares = [count for (count,) in web.sql(SHARES, run)]
    assert (len(shares), min(shares) >= 3 * SLOTS) == (3, True), shares


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda _: {"EVALS_SECRET_KEY": ""}, "needs the same EVALS_SECRET_KEY"),
        (lambda _: {"EVALS_STORAGE_URL": ""}, "needs the same EVALS_STORAGE_URL"),
        (lambda _: {"EVALS_SECRET_KEY": "another"}, "EVALS_SECRET_KEY is not the key"),
        (lambda c: {"EVALS_STORAGE_URL": c.storage_url("other")}, "is not where this database's"),
    ],
)
def test_a_process_that_does_not_share_the_key_or_the_files_says_so(cluster, change, said):
    done = cluster.web.manage("worker", **change(cluster))
    assert (done.returncode, said in done.stderr, done.stderr.count("\n")) == (1, True, 1), done


def test_workers_back_off_together(web, models):
    models["tight"] = tight = allowing(models, 10)
    assert passed(web, start_sums(web, 240, "openai:tight")) == 240
    assert len(tight.refused) < 80
    assert web.sql("DELETE FROM engine_providerload RETURNING learned_limit < 24") == [(True,)]


def test_a_providers_limit_holds_across_workers_and_outlives_one(cluster, web, models):
    code = (
        "Organization.objects.get().providers.create(name='own', kind='compatible', "
        f"base_url='{models.url}/v1', max_concurrency=12)"
    )
    assert web.manage("shell", "-c", code).returncode == 0
    run = start_sums(web, 450, "own:slow")
    held = "SELECT 1 FROM engine_providerload, jsonb_each(shares) WHERE value -> 1 = '4'"
    wait_for(lambda: len(web.sql(held)) == 3)
    assert models.most_in_flight == 12

    cluster.workers[0].kill()
    wait_for(lambda: models.in_flight <= 8)
    wait_for(lambda: models.in_flight == 12, seconds=15, every=0.01)
    assert (passed(web, run), models.most_in_flight) == (450, 12)
    assert len(models.requests) <= 450 + 2 * SLOTS


def test_work_goes_on_with_the_broker_flushed_frozen_or_dead(cluster, web, models):
    def import_a_trace():
        span = {"traceId": f"{time.time_ns():032x}", "spanId": "1" * 16, "name": "chat"}
        span |= dict.fromkeys(("startTimeUnixNano", "endTimeUnixNano"), str(time.time_ns()))
        document = {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}
        (web.folder / "trace.json").write_text(json.dumps(document))
        web.evals("traces", "import", "trace.json")

    cluster.flush_broker()
    import_a_trace()
    cluster.broker.process.send_signal(signal.SIGSTOP)
    assert passed(web, start_sums(web, 16)) == 16

    cluster.broker.wait(0)
    for worker in cluster.workers:
        worker.process.terminate()
    assert [worker.process.wait(30) for worker in cluster.workers[1:]] == [0, 0]
    with ThreadPoolExecutor(1) as background:
        importing = background.submit(import_a_trace)
        run = start_sums(web, 16)
        cluster.add_workers(1)
        assert passed(web, run) == 16
        importing.result()
    assert web.sql("SELECT count(*) FROM core_operation WHERE status = 'COMPLETED'") == [(2,)]
