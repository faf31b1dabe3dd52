import itertools
import shutil
import stat
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from tests.support.live import SAMPLE_STAYS, LiveServer, wait_for
from tests.support.otlp import chat, request

FIRST_TRACE = 7_000_000
TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1"
# Traffic and the worker change the others while the backup is taken.
STILL = ("accounts_membership", "agents_", "benchmarks_", "datasets_", "feedback_rating")
TOTALS = """SELECT (SELECT sum(call_count) FROM traces_session), (SELECT count(*) FROM traces_call),
    (SELECT sum(cost) FROM traces_rollup WHERE dimension = '' AND minutes IN (0, 1440)),
    (SELECT sum(cost) FROM traces_turn)"""


def contents(server):
    tables = [name for (name,) in server.sql(TABLES) if name.startswith(STILL)]
    return {name: server.sql(f"SELECT t::text FROM {name} t ORDER BY 1") for name in tables}


def files_of(server):
    found = server.data_dir.glob("files/content/*/*/*")
    return {each.name: each.read_bytes() for each in found}


@pytest.fixture(scope="module")
def taken(live_session, tmp_path_factory):
    """A backup of the sample workspace under traffic, and the traces acknowledged before it."""
    live, acknowledged, done = live_session, [], threading.Event()
    live.sql(
        """INSERT INTO agents_provider (id, created_at, organization_id, name, kind, base_url,
            encrypted_secret, region, api_version) VALUES (gen_random_uuid(), now(), %s, 'kept',
            'openai', 'http://127.0.0.1:9/v1', %s, '', '')""",
        live.environment["CONTEXT_ORG_ID"],
        live.python("from apps.core.secrets import encrypt; print(encrypt('sk-kept'))"),
    )

    def send():
        for trace in itertools.count(FIRST_TRACE):
            body, key = request(chat("Backed up", trace=trace)), {"X-API-Key": live.key}
            requests.post(f"{live.origin}/v1/traces", json=body, headers=key).raise_for_status()
            acknowledged.append(trace)
            if done.wait(0.02):
                return

    file = tmp_path_factory.mktemp("backups") / "a backup.zip"
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(send)
        before, files = list(wait_for(lambda: acknowledged)), files_of(live)
        said = live.manage("backup", file)
        done.set()
        sending.result()
    assert said.returncode == 0, said.stderr
    assert len(acknowledged) > len(before)
    found = contents(live)
    live.sql("DELETE FROM agents_provider WHERE name = 'kept'")
    return file, said.stdout, before, found, files


@pytest.fixture(scope="module")
def restored(taken, live_session, tmp_path_factory):
    variables = {"CONTEXT_API_KEY": live_session.key, **SAMPLE_STAYS}
    with LiveServer(tmp_path_factory.mktemp("restored"), variables) as server:
        done = server.manage("restore", taken[0])
        assert done.returncode == 0, done.stderr
        server.start()
        yield server, done.stdout


def test_a_backup_is_private_and_leaves_the_secret_key_out(taken, live_session):
    file, said, *_ = taken
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert [each.name for each in file.parent.iterdir()] == [file.name]
    assert "secret-key) is left out" in said
    assert (live_session.data_dir / "secret-key").read_bytes() not in file.read_bytes()


def test_a_backup_taken_under_traffic_restores_whole(taken, restored):
    (server, said), (_, _, acknowledged, found, files) = restored, taken
    assert contents(server) == found
    assert files_of(server).items() >= files.items() > set()
    ((in_sessions, calls, charted, cost),) = server.sql(TOTALS)
    assert (in_sessions, charted) == (calls, cost)
    assert server.get(f"/traces/turns/{acknowledged[-1]:032x}")["input"] == "Backed up"
    assert "The key of the provider kept" in said
    imported = server.evals("datasets", "import", "-", "--name", "New", stdin="prompt\nHello\n")
    assert imported["taskCount"] == 1


def test_nothing_is_replaced_by_mistake(taken, restored, tmp_path):
    server, _ = restored
    whole = taken[0].read_bytes()
    (tmp_path / "cut").write_bytes(whole[:-200])
    (tmp_path / "damaged").write_bytes(whole[:9000] + b"?" * 9 + whole[9009:])
    with zipfile.ZipFile(taken[0]) as good, zipfile.ZipFile(tmp_path / "half", "w") as half:
        half.writestr("manifest.json", good.read("manifest.json"))
        half.writestr("database.dump", good.read("database.dump")[:-50_000])

    def refusal(*arguments):
        done = server.manage("restore", *arguments)
        assert done.returncode == 1
        assert "Traceback" not in done.stderr
        return done.stderr

    before = contents(server)
    assert "already running" in refusal(taken[0], "--replace")
    server.stop()
    assert "Add --replace" in refusal(taken[0])
    assert "cut short" in refusal(tmp_path / "cut", "--replace")
    assert "is damaged" in refusal(tmp_path / "damaged", "--replace")
    assert "could not be restored" in refusal(tmp_path / "half", "--replace")
    server.start()
    assert contents(server) == before


def test_up_backs_up_before_it_migrates_and_refuses_a_newer_database(restored):
    server, _ = restored
    shutil.rmtree(server.data_dir / "backups", ignore_errors=True)
    server.sql("DROP TABLE django_session; DELETE FROM django_migrations WHERE app = 'sessions'")
    server.stop()
    server.start()
    (saved,) = server.data_dir.glob("backups/before-upgrade-*.zip")
    with zipfile.ZipFile(saved) as backup:
        assert b"sessions.0001" not in backup.read("manifest.json")
    assert server.sql("SELECT count(*) FROM django_session") == [(0,)]

    server.sql("INSERT INTO django_migrations VALUES (9999, 'runs', '9999_later', now())")
    server.stop()
    refused = server.manage("up", "--port", server.port)
    assert refused.returncode == 1
    assert "written by a newer release" in refused.stderr
