"""`evals-site web` and `evals-site worker`: one part each, for as many machines as you like."""

import argparse
import os
import subprocess
from typing import NoReturn

from evals_site.errors import OperatorError
from evals_site.launcher import commands
from evals_site.launcher.commands import Address

SHARED = {
    "DATABASE_URL": "the database",
    "EVALS_SECRET_KEY": "or sessions and providers' keys would not carry over",
    "EVALS_STORAGE_URL": "or files would stay on one disk",
    "EVALS_ORIGIN": "the address that people open",
}


def web(arguments: list[str]) -> NoReturn:
    options = commands.web_options("web", "The web server alone.", arguments)
    address, origin = Address(options.host, options.port), _shared_origin()
    command = commands.web(commands.free_interface(address), address.port)
    _become(command, commands.join(origin, demo=options.demo), commands.web_environment(address))


def worker(arguments: list[str]) -> NoReturn:
    parser = argparse.ArgumentParser(prog="evals-site worker", description="A worker alone.")
    parser.parse_args(arguments)
    origin = _shared_origin()
    _become(commands.worker(), commands.join(origin, demo=False), commands.environment(origin))


def _shared_origin() -> str:
    if missing := [f"{name} ({why})" for name, why in SHARED.items() if not os.environ.get(name)]:
        raise OperatorError(f"Every web and worker process needs the same {', '.join(missing)}.")
    return os.environ["EVALS_ORIGIN"].rstrip("/")


def _become(command: list[str], join: list[str], environment: dict[str, str]) -> NoReturn:
    """No launcher stays behind: whatever starts the process also restarts it."""
    environment |= {"EVALS_RUNS_APART": "1"}
    if failure := subprocess.run(join, env=environment).returncode:
        raise SystemExit(failure)
    os.execve(command[0], command, environment)
