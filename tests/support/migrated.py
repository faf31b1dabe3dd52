"""A migrated database to copy, since making one costs each test server several seconds."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psycopg

from evals_site.launcher import data_folder
from evals_site.launcher.postgres import private_database

VARIABLE = "MIGRATED_TEST_FOLDER"  # One for a test run, with all its processes.


def copy_to(data_dir):
    """Does nothing outside a test run, or where there is a database already."""
    target = data_folder.postgres_folder(data_dir)
    if VARIABLE not in os.environ or target.exists():
        return
    shared = Path(os.environ[VARIABLE])
    with (shared / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (shared / "made").exists():
            _make(shared / "data")
            (shared / "made").touch()
    data_folder.create(data_dir)
    shutil.copytree(data_folder.postgres_folder(shared / "data"), target)


def _make(data_dir):
    ours = {"EVALS_DATA_DIR": str(data_dir), "DJANGO_SETTINGS_MODULE": "evals_site.settings"}
    with private_database(data_dir):
        with psycopg.connect(data_folder.database_url(data_dir), autocommit=True) as database:
            database.execute("ALTER SYSTEM SET fsync = off")  # Tests kill processes, not machines.
            database.execute("SELECT pg_reload_conf()")
        migrating = [sys.executable, "-m", "evals_site.main", "migrate", "--skip-checks", "-v0"]
        subprocess.run(migrating, env=os.environ | ours, check=True)
