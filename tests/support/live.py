"""The real server and the real client, as processes. The benchmarks use them too."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg
import requests

from evals_site.launcher import data_folder
from tests.support import migrated
from tests.support.environment import is_inherited

PROGRAMS = Path(sys.executable).parent
# Or a restored sample's agents would move to the new server's port.
SAMPLE_STAYS = {"EVALS_SAMPLE_MODELS_URL": ""}
EMAIL, PASSWORD = "owner@example.com", "a long test password"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, seconds=60, every=0.05):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(every)
    return result


class LiveServer:
    def __init__(self, folder, environment=None, programs=PROGRAMS):
        self.programs = programs
        self.folder, self.port, self.process = Path(folder), free_port(), None
        self.origin, self.data_dir = f"http://127.0.0.1:{self.port}", self.folder / "data"
        self.environment = {
            **{name: value for name, value in os.environ.items() if is_inherited(name)},
            "DJANGO_SETTINGS_MODULE": "evals_site.settings",
            "EVALS_DATA_DIR": str(self.data_dir),
            "CONTEXT_APP_ORIGIN": self.origin,
            **(environment or {}),
        }
        self.http = requests.Session()
        self.http.trust_env = False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def log(self):
        return (self.folder / "up.log").read_text()

    def start(self, *flags, from_nothing=False):
        if not (from_nothing or "DATABASE_URL" in self.environment):
            migrated.copy_to(self.data_dir)
        self.launch("up", "--port", str(self.port), *flags)
        wait_for(self.is_healthy, 180)

    def launch(self, *arguments):
        command = [self.programs / "evals-site", *arguments]
        with (self.folder / "up.log").open("a") as log:
            self.process = subprocess.Popen(
                command, env=self.environment, cwd=self.folder, stdout=log, stderr=log
            )

    def is_healthy(self):
        assert self.process.poll() is None, self.log
        with suppress(requests.RequestException):
            return self.http.get(f"{self.origin}/healthz", timeout=10).ok

    def stop(self):
        if self.process:
            self.process.terminate()
            return self.process.wait(90)
        return None

    def processes(self, named=""):
        launcher = psutil.Process(self.process.pid)
        found = []
        for process in (launcher, *launcher.children(recursive=True)):
            with suppress(psutil.Error):
                found += [process] if named in " ".join(process.cmdline()) else []
        return found

    def kill(self, named=""):
        """`kill -9` of all this server's processes, or of those whose command holds a word."""
        for process in self.processes(named):
            with suppress(psutil.Error):
                process.kill()
        if not named:
            self.process.wait()

    @contextmanager
    def without_database(self):
        """The launcher is held still meanwhile, or it would start the database again at once."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            self.kill("postgres")
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def manage(self, *arguments, **environment):
        return self._run("evals-site", arguments, environment)

    def python(self, code):
        """What it prints, with the server's settings."""
        done = self.manage("shell", "--verbosity", 0, "--command", code)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def bootstrap(self, email=EMAIL, *flags):
        done = self.manage("bootstrap", "--email", email, *flags, EVALS_OWNER_PASSWORD=PASSWORD)
        assert done.returncode == 0, done.stderr
        made = json.loads(done.stdout)
        self.environment.setdefault("CONTEXT_API_KEY", made["apiKey"])
        self.environment.setdefault("CONTEXT_ORG_ID", made["orgId"])
        return made

    @property
    def key(self):
        return self.environment["CONTEXT_API_KEY"]

    def client(self, *arguments, stdin=None, **environment):
        return self._run("context", ("evals", *arguments), environment, stdin)

    def evals(self, *arguments, exit_code=0, **options):
        done = self.client(*arguments, **options)
        assert done.returncode == exit_code, done.stderr
        return json.loads(done.stdout)

    def get(self, path, key=None, **query):
        headers = {"X-API-Key": key or self.key}
        reply = self.http.get(f"{self.origin}/api/v1/evals{path}", params=query, headers=headers)
        assert reply.ok, reply.text
        return reply.json()

    def sql(self, statement, *values):
        url = self.environment.get("DATABASE_URL") or data_folder.database_url(self.data_dir)
        with psycopg.connect(url, autocommit=True) as database:
            cursor = database.execute(statement, values or None)
            return cursor.fetchall() if cursor.description else None

    def _run(self, program, arguments, environment, stdin=None):
        return subprocess.run(
            [self.programs / program, *map(str, arguments)],
            env=self.environment | environment,
            cwd=self.folder,
            input=stdin or "",
            capture_output=True,
            text=True,
        )
