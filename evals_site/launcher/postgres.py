"""The private PostgreSQL cluster: no TCP port, and a socket that only its owner can open."""

import os
import pwd
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from evals_site.errors import OperatorError
from evals_site.launcher import data_folder
from evals_site.launcher.postgres_programs import find_programs
from evals_site.launcher.processes import Service, end_leftovers, run_as

SETTINGS = {
    "listen_addresses": "",
    "port": "5432",
    "unix_socket_directories": "..",
    "unix_socket_permissions": "0700",
    "max_connections": "200",
    "shared_buffers": "256MB",
    "work_mem": "32MB",
    "max_wal_size": "2GB",
    "random_page_cost": "1.1",
    "timezone": "UTC",
    "log_checkpoints": "off",
    # A failed statement's text and row would copy users' data into the log.
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
}
START_SECONDS = 600  # Recovery after a crash replays up to `max_wal_size` of log.


@contextmanager
def private_database(data_dir: Path) -> Iterator[Service]:
    """Runs the cluster in `data_dir`, creating it first if need be."""
    data_folder.create(data_dir)
    cluster = _Cluster(data_folder.postgres_folder(data_dir))
    service = cluster.service()
    try:
        service.start()
        cluster.wait_until_ready(service)
        yield service
    finally:
        service.ask_to_stop()
        service.wait(60)


def _database_account() -> pwd.struct_passwd | None:
    """PostgreSQL refuses to run as root, so root lends the folder to a system account."""
    if os.geteuid() != 0:
        return None
    for name in ("postgres", "nobody"):
        with suppress(KeyError):
            return pwd.getpwnam(name)
    raise OperatorError(
        "PostgreSQL cannot run as root. Add a `postgres` user, or set DATABASE_URL."
    )


class _Cluster:
    def __init__(self, folder: Path) -> None:
        self.folder, self.data = folder, folder / "data"
        self.account = _database_account()
        folder.mkdir(mode=0o700, exist_ok=True)
        self.log = (folder / "server.log").open("ab")
        self.options: dict[str, Any] = {
            "cwd": folder,
            "env": {"PATH": os.defpath, "LC_ALL": "C"},
            "stdout": self.log,
            "stderr": self.log,
            **run_as(self.account),
        }
        self.folder_for_server = folder
        if self.account:
            self._lend_to(self.account)

    def _lend_to(self, account: pwd.struct_passwd) -> None:
        if self.folder.stat().st_uid != account.pw_uid:
            for path in [*self.folder.rglob("*"), self.folder]:
                os.lchown(path, account.pw_uid, account.pw_gid)
        if Path("/proc/self/fd").exists():
            # The account may not pass through the parents (root's home, say). An inherited
            # descriptor reaches the folder without them, so no permission has to be loosened.
            descriptor = os.open(self.folder, os.O_RDONLY | os.O_DIRECTORY)
            self.options["pass_fds"] = [descriptor]
            self.folder_for_server = Path(f"/proc/self/fd/{descriptor}")

    def service(self) -> Service:
        major = int((self.data / "PG_VERSION").read_text()) if self.data.exists() else None
        programs = find_programs(major=major, account=self.account)
        if major is None:
            self._initialise(programs)
        settings = [f"--{name}={value}" for name, value in SETTINGS.items()]
        return Service(
            "database",
            [programs / "postgres", "-D", self.folder_for_server / "data", *settings],
            options=self.options,
            stop_signal=signal.SIGINT,
            before_start=self._clear_remains,
        )

    def _initialise(self, programs: Path) -> None:
        # Built aside and renamed, so that an interrupted first start leaves no half cluster.
        self._clear_remains()
        shutil.rmtree(self.folder / "new", ignore_errors=True)
        locale = "C.UTF-8" if Path("/proc").exists() else "en_US.UTF-8"
        command = [str(programs / "initdb"), "-D", str(self.folder_for_server / "new")]
        command += ["-U", data_folder.DATABASE_USER, "--auth=trust", "--encoding=UTF8"]
        command += ["--lc-collate=C", f"--lc-ctype={locale}"]
        if subprocess.run(command, stdin=subprocess.DEVNULL, **self.options).returncode:
            raise self._failure("could not be created")
        (self.folder / "new").rename(self.data)

    def _clear_remains(self) -> None:
        end_leftovers(
            lambda process: (
                process.name() in ("postgres", "initdb")
                and Path(process.cwd()).is_relative_to(self.folder)
            )
        )
        # PostgreSQL would trust these if the process id in them has been reused or not reaped.
        (self.data / "postmaster.pid").unlink(missing_ok=True)
        (self.folder / f"{data_folder.SOCKET_NAME}.lock").unlink(missing_ok=True)

    def wait_until_ready(self, service: Service) -> None:
        deadline = time.monotonic() + START_SECONDS
        while service.running and time.monotonic() < deadline:
            with suppress(FileNotFoundError):
                # The last line of this file is the status that `pg_ctl` waits on.
                if (self.data / "postmaster.pid").read_text().split()[-1:] == ["ready"]:
                    return
            time.sleep(0.02)
        raise self._failure("did not start")

    def _failure(self, what: str) -> OperatorError:
        lines = Path(self.log.name).read_text(errors="replace").splitlines()
        return OperatorError("\n".join([f"The private database {what}:", *lines[-8:]]))
