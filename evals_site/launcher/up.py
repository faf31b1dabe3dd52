"""`evals-site up`: the database, migrations, the web server and a worker, in the foreground."""

import argparse
import fcntl
import http.client
import os
import signal
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from evals_site.launcher import data_folder
from evals_site.launcher.data_folder import LaunchError
from evals_site.launcher.postgres import private_database
from evals_site.launcher.processes import Service, end_leftovers

# Marks our children, so that the next launcher can tell them from everyone else's processes.
OWNER_VARIABLE = "EVALS_LAUNCHED_FOR"
EVERY_INTERFACE = {"0.0.0.0": "127.0.0.1", "::": "::1"}
PYTHON = [sys.executable, "-P", "-m"]


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    @property
    def reachable_host(self) -> str:
        return EVERY_INTERFACE.get(self.host, self.host)

    @property
    def url_host(self) -> str:
        return f"[{self.reachable_host}]" if ":" in self.host else self.reachable_host

    @property
    def origin(self) -> str:
        return f"http://{self.url_host}:{self.port}"


def up(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="evals-site up", description=__doc__)
    parser.add_argument("--demo", action="store_true", help="add a sample workspace")
    parser.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
    parser.add_argument("--port", type=int, default=8000, help="default: %(default)s")
    options = parser.parse_args(arguments)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _unwind)
    try:
        _serve(data_folder.location(), Address(options.host, options.port), demo=options.demo)
    except (LaunchError, OSError) as error:
        print(error, file=sys.stderr)
        return 1
    return 0


def _unwind(*_: object) -> None:
    # A second Ctrl-C must not cut the orderly stop short.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    sys.exit(0)


def _serve(data_dir: Path, address: Address, *, demo: bool) -> None:
    with ExitStack() as stack:
        stack.enter_context(_only_launcher(data_dir))
        end_leftovers(lambda process: process.environ().get(OWNER_VARIABLE) == str(data_dir))
        listen_on = _free_interface(address)
        services = []
        if not os.environ.get("DATABASE_URL"):
            services.append(stack.enter_context(private_database(data_dir)))

        data_folder.address_file(data_dir).write_text(address.origin)
        options = {"env": _environment(data_dir, address)}
        origin = os.environ.get("EVALS_ORIGIN", address.origin).rstrip("/")
        prepare = [*PYTHON, "evals_site.main", "prepare", origin, *(["--demo"] if demo else [])]
        web = Service("web server", _web_command(listen_on, address.port), options)
        worker = Service("worker", _worker_command(), options)
        preparation = Service("preparation", prepare, options)
        stack.callback(_stop_together, [web, worker, preparation])

        preparation.start()
        if preparation.process and preparation.process.wait():
            raise LaunchError("The database could not be prepared.")
        for service in (web, worker):
            service.start()
            services.append(service)

        ready = False
        while True:
            for service in services:
                service.revive()
            if not ready and (ready := _is_healthy(address)):
                print(f"Evals is ready at {origin} (Ctrl-C stops it)", flush=True)
            time.sleep(0.2)


@contextmanager
def _only_launcher(data_dir: Path) -> Iterator[None]:
    data_folder.create(data_dir)
    with (data_dir / "launcher.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise LaunchError(
                f"Evals is already running from {data_dir}. Stop it, or set EVALS_DATA_DIR."
            ) from None
        yield


def _free_interface(address: Address) -> str:
    """The host as an IP address. The web server would share a busy port without complaint."""
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        with socket.create_server((address.host, address.port), family=family) as listener:
            return str(listener.getsockname()[0])
    except (OSError, OverflowError) as error:
        raise LaunchError(
            f"Cannot listen on {address.host}:{address.port}: {error}. Try another --port."
        ) from None


def _environment(data_dir: Path, address: Address) -> dict[str, str]:
    any_name = address.host in EVERY_INTERFACE and not os.environ.get("EVALS_ORIGIN")
    return {
        "EVALS_ALLOWED_HOSTS": "*" if any_name else address.url_host,
        "EVALS_SAMPLE_MODELS_URL": f"{address.origin}/samples/v1",
        # Nothing is pickled, so Celery's warning about running as root does not apply.
        "PYTHONWARNINGS": "ignore:::celery.platforms",
        **os.environ,
        "EVALS_DATA_DIR": str(data_dir),
        OWNER_VARIABLE: str(data_dir),
    }


def _web_command(host: str, port: int) -> list[str]:
    processes = os.environ.get("EVALS_WEB_PROCESSES") or min(os.cpu_count() or 1, 4)
    flags = f"--interface wsgi --host {host} --port {port} --workers {processes}"
    flags += " --blocking-threads 8 --no-ws --log-level error"
    flags += " --respawn-failed-workers --workers-kill-timeout 5"
    return [*PYTHON, "granian", *flags.split(), "evals_site.wsgi:application"]


def _worker_command() -> list[str]:
    flags = "--quiet --app evals_site.celery worker"
    flags += " --without-gossip --without-mingle --without-heartbeat"
    return [*PYTHON, "celery", *flags.split()]


def _stop_together(services: list[Service]) -> None:
    for service in services:
        service.ask_to_stop()
    for service in services:
        service.wait(15)


def _is_healthy(address: Address) -> bool:
    connection = http.client.HTTPConnection(address.reachable_host, address.port, timeout=2)
    try:
        with closing(connection):
            connection.request("GET", "/healthz")
            return connection.getresponse().status == 200
    except (OSError, http.client.HTTPException):
        return False
