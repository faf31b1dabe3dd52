"""`evals-site up`: the database, migrations, the web server and a worker, in the foreground."""

import http.client
import os
import shutil
import signal
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NoReturn

from evals_site.errors import OperatorError
from evals_site.launcher import commands, data_folder, starting_line
from evals_site.launcher.commands import Address
from evals_site.launcher.postgres import private_database
from evals_site.launcher.processes import Service, end_leftovers

# Marks our children, so that the next launcher can tell them from everyone else's processes.
OWNER_VARIABLE = "EVALS_LAUNCHED_FOR"


def up(arguments: list[str]) -> int:
    options = commands.web_options("up", __doc__, arguments)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _unwind)
    try:
        _serve(data_folder.location(), Address(options.host, options.port), demo=options.demo)
    except OSError as error:
        raise OperatorError(error) from None
    return 0


def _unwind(*_: object) -> None:
    # A second Ctrl-C must not cut the orderly stop short.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    sys.exit(0)


def _serve(data_dir: Path, address: Address, *, demo: bool) -> None:
    with ExitStack() as stack:
        stack.enter_context(data_folder.claim(data_dir))
        end_leftovers(lambda process: process.environ().get(OWNER_VARIABLE) == str(data_dir))
        listen_on = commands.free_interface(address)
        services, is_private = [], not os.environ.get("DATABASE_URL")
        if is_private:
            services.append(stack.enter_context(private_database(data_dir)))

        data_folder.address_file(data_dir).write_text(address.origin)
        line = data_dir / "starting.lock"
        environment = commands.web_environment(address) | {
            "EVALS_DATA_DIR": str(data_dir),
            OWNER_VARIABLE: str(data_dir),
            starting_line.VARIABLE: str(line),
        }
        options = {"env": environment}
        stack.callback(shutil.rmtree, environment[commands.METRICS_VARIABLE], ignore_errors=True)
        origin = os.environ.get("EVALS_ORIGIN", address.origin).rstrip("/")
        prepare = commands.join(origin, demo=demo)
        if is_private:
            prepare.append("--replace")  # No other machine has a part in the private database.
        web = Service("web server", commands.web(listen_on, address.port), options)
        worker = Service("worker", commands.worker(), options)
        preparation = Service("preparation", prepare, options)
        stack.callback(_stop_together, [web, worker, preparation])
        with starting_line.held(line):
            _prepare(preparation, waiting=[web, worker])
        _keep_running([*services, web, worker], address, origin)


def _keep_running(services: list[Service], address: Address, origin: str) -> NoReturn:
    ready = False
    while True:
        for service in services:
            service.revive()
        if not ready and (ready := _is_healthy(address)):
            print(f"Evals is ready at {origin} (Ctrl-C stops it)", flush=True)
        time.sleep(0.2 if ready else 0.03)


def _prepare(preparation: Service, waiting: list[Service]) -> None:
    try:
        for service in (preparation, *waiting):
            service.start()
        if preparation.process and preparation.process.wait():
            raise OperatorError("The database could not be prepared.")
    except BaseException:
        for service in waiting:
            service.wait(0)  # Killed, before they can begin on a database that is not ready.
        raise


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
