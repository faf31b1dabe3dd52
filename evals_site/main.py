"""The `evals-site` command: Django's management commands, plus `up`."""

import os
import sys


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "evals_site.settings")
    if sys.argv[1:2] == ["up"]:
        # The launcher lives as long as the server, so it keeps Django out of its memory.
        from evals_site.launcher.up import up

        sys.exit(up(sys.argv[2:]))

    from django.core.management import execute_from_command_line

    import evals_site.celery  # noqa: F401

    if sys.argv[1:] in ([], ["help"], ["--help"], ["-h"]):
        print("Start the server with `evals-site up [--demo] [--host H] [--port P]`.")
    execute_from_command_line(["evals-site", *sys.argv[1:]])


if __name__ == "__main__":
    main()
