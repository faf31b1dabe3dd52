import os
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import CommandError

from apps.core.commands import OperatorCommand
from apps.core.text import counted
from evals_site.backups import archive, database
from evals_site.launcher import data_folder


class Command(OperatorCommand):
    help = "Writes the database and the stored files to one file. The server may be running."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *args: Any, **options: Any) -> None:
        target, data_dir = options["file"].resolve(), settings.DATA_DIR
        if settings.DATABASE_IS_PRIVATE and not data_folder.postgres_folder(data_dir).exists():
            raise CommandError(f"There is no database in {data_dir}. Check EVALS_DATA_DIR.")
        if not target.parent.is_dir() or (target.exists() and not target.is_file()):
            raise CommandError(f"{target} must be a file in a folder that exists.")
        with database.reachable(beside_a_server=True):
            files = archive.write(target)
        key = "EVALS_SECRET_KEY" if os.environ.get("EVALS_SECRET_KEY") else data_dir / "secret-key"
        self.stdout.write(
            f"Wrote the database and {counted(files, 'stored file')} to {target}.\n"
            f"The secret key ({key}) is left out. Keep it apart: without it, providers' keys, "
            "agents' headers and webhooks must be entered again after a restore."
        )
