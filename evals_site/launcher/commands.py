"""How the web server and a worker are started, whether together or apart."""

import argparse
import errno
import os
import shutil
import socket
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from evals_site.errors import OperatorError

EVERY_INTERFACE = {"0.0.0.0": "127.0.0.1", "::": "::1"}
METRICS_VARIABLE, SHARED_MEMORY = "PROMETHEUS_MULTIPROC_DIR", "/dev/shm"
FREEING_SECONDS = 3  # A server that has just been killed holds its port for a moment.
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


def web_options(command: str, description: str, arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog=f"evals-site {command}", description=description)
    parser.add_argument("--demo", action="store_true", help="add a sample workspace")
    parser.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
    parser.add_argument("--port", type=int, default=8000, help="default: %(default)s")
    return parser.parse_args(arguments)


def free_interface(address: Address) -> str:
    """The host as an IP address. The web server would share a busy port without complaint."""
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    deadline = time.monotonic() + FREEING_SECONDS
    while True:
        try:
            with socket.create_server((address.host, address.port), family=family) as listener:
                return str(listener.getsockname()[0])
        except (OSError, OverflowError) as error:
            if getattr(error, "errno", None) != errno.EADDRINUSE or time.monotonic() > deadline:
                raise OperatorError(
                    f"Cannot listen on {address.host}:{address.port}: {error}. Try another --port."
                ) from None
        time.sleep(0.05)


def environment(web_origin: str) -> dict[str, str]:
    return {
        "EVALS_SAMPLE_MODELS_URL": f"{web_origin}/samples/v1",
        # Nothing is pickled, so Celery's warning about running as root does not apply.
        "PYTHONWARNINGS": "ignore:::celery.platforms",
        **os.environ,
    }


def web_environment(address: Address) -> dict[str, str]:
    any_name = address.host in EVERY_INTERFACE and not os.environ.get("EVALS_ORIGIN")
    hosts = "*" if any_name else address.url_host
    return {"EVALS_ALLOWED_HOSTS": hosts, **environment(address.origin), **_metrics_folder(address)}


def _metrics_folder(address: Address) -> dict[str, str]:
    """In memory where it can be, since a mapped file on a full disk kills the process."""
    parent = SHARED_MEMORY if os.access(SHARED_MEMORY, os.W_OK) else tempfile.gettempdir()
    folder = Path(parent, f"evals-site-{os.geteuid()}-{address.host}-{address.port}")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(mode=0o700)
    return {METRICS_VARIABLE: str(folder)}


def join(origin: str, *, demo: bool) -> list[str]:
    command = [*PYTHON, "evals_site.main", "join", "--origin", origin]
    return [*command, "--demo"] if demo else command


def web(host: str, port: int) -> list[str]:
    processes = os.environ.get("EVALS_WEB_PROCESSES") or min(os.cpu_count() or 1, 4)
    flags = f"--interface wsgi --host {host} --port {port} --workers {processes}"
    flags += " --blocking-threads 8 --no-ws --log-level error"
    flags += " --respawn-failed-workers --workers-kill-timeout 5"
    return [*PYTHON, "evals_site.granian", *flags.split(), "evals_site.wsgi:application"]


def worker() -> list[str]:
    flags = "--quiet --app evals_site.celery worker"
    flags += " --without-gossip --without-mingle --without-heartbeat"
    return [*PYTHON, "celery", *flags.split()]
