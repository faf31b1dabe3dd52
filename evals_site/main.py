"""The `evals-site` command: Django's management commands, plus `up`, `web` and `worker`."""

import os
import sys

from evals_site.errors import OperatorError
from evals_site.launcher import apart
from evals_site.launcher.up import up

LAUNCHERS = {"up": up, "web": apart.web, "worker": apart.worker}


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "evals_site.settings")
    try:
        if sys.argv[1:] and (launch := LAUNCHERS.get(sys.argv[1])):
            sys.exit(launch(sys.argv[2:]))
        _manage(sys.argv[1:])
    except OperatorError as error:
        sys.exit(str(error))


def _manage(arguments: list[str]) -> None:
    # The launcher lives as long as the server, so it keeps Django out of its memory.
    from django.core.management import execute_from_command_line

    import evals_site.celery  # noqa: F401

    if arguments in ([], ["help"], ["--help"], ["-h"]):
        print("Start the server with `evals-site up [--demo] [--host H] [--port P]`,")
        print("or its parts on several machines with `evals-site web` and `evals-site worker`.")
    execute_from_command_line(["evals-site", *arguments])


if __name__ == "__main__":
    main()
