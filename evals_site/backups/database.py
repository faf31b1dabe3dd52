"""Dumping and loading the database, with PostgreSQL's own programs."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any

from django.conf import settings
from django.db import connection
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from evals_site.errors import OperatorError
from evals_site.launcher.data_folder import AlreadyRunningError, claim
from evals_site.launcher.postgres import private_database
from evals_site.launcher.postgres_programs import find_programs

QUEUE_SCHEMA = "pgmq"
# These describe the processes of the moment, or can be worked out again.
DISPOSABLE_TABLES = ("core_worker", "core_cache", "core_figures")


@contextmanager
def reachable(*, beside_a_server: bool) -> Iterator[None]:
    """Runs the private database for the while, unless a server is running it already."""
    with ExitStack() as stack:
        if settings.DATABASE_IS_PRIVATE:
            try:
                stack.enter_context(claim(settings.DATA_DIR))
            except AlreadyRunningError:
                if not beside_a_server:
                    raise
            else:
                stack.enter_context(private_database(settings.DATA_DIR))
        stack.callback(connection.close_pool)  # type: ignore[attr-defined]
        yield


def major_version() -> int:
    return int(connection.pg_version // 10_000)  # type: ignore[attr-defined]


def _start(program: str, *flags: str, **options: Any) -> "subprocess.Popen[bytes]":
    path = find_programs(major=major_version(), account=None) / program
    return subprocess.Popen([path, *flags], **options)


def _start_connected(program: str, *flags: str, **options: Any) -> "subprocess.Popen[bytes]":
    # Anyone on the machine can read a command line, so the password goes apart.
    parts: dict[str, Any] = conninfo_to_dict(settings.DATABASE_URL)
    secret = {"PGPASSWORD": parts.pop("password")} if "password" in parts else {}
    target = f"--dbname={make_conninfo(**parts)}"
    return _start(program, target, "--no-password", *flags, env=os.environ | secret, **options)


def _check(process: "subprocess.Popen[bytes]", what: str) -> None:
    if process.wait():
        raise OperatorError(f"The database could not be {what}. The reason is above.")


def dump(into: IO[bytes]) -> None:
    """As it stood at one instant, whatever is being written meanwhile."""
    flags = ["--format=custom", "--compress=1", "--no-owner", "--no-privileges"]
    flags += [f"--exclude-schema={QUEUE_SCHEMA}"]
    flags += [f"--exclude-table-data={name}" for name in DISPOSABLE_TABLES]
    with _start_connected("pg_dump", *flags, stdout=subprocess.PIPE) as process:
        assert process.stdout
        shutil.copyfileobj(process.stdout, into)
    _check(process, "dumped")


def load(source: IO[bytes]) -> None:
    """Replaces every table in one transaction, so a failure leaves all as it was."""
    tables = map(connection.ops.quote_name, connection.introspection.table_names())
    drops = "".join(f"DROP TABLE {name} CASCADE;\n" for name in tables)
    quiet = ("--quiet", "--no-psqlrc", "--set=ON_ERROR_STOP=1", f"--output={os.devnull}")
    with (
        suppress(BrokenPipeError),
        _start_connected("psql", *quiet, stdin=subprocess.PIPE) as loader,
    ):
        assert loader.stdin
        loader.stdin.write(f"SET client_min_messages = error; BEGIN;\n{drops}".encode())
        loader.stdin.flush()
        flags = ("--no-owner", "--no-privileges", "--no-comments", "--file=-")
        with _start("pg_restore", *flags, stdin=subprocess.PIPE, stdout=loader.stdin) as reader:
            assert reader.stdin
            shutil.copyfileobj(source, reader.stdin)
        _check(reader, "restored")  # If it raises, psql ends with no COMMIT.
        loader.stdin.write(b"COMMIT;\nANALYZE;\n")
        loader.stdin.close()
        return _check(loader, "restored")
    # A broken pipe: one of the two programs gave up before it had read everything.
    raise OperatorError("The database could not be restored. The reason is above.")
