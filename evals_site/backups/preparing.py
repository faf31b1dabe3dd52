"""Brings the database up to date with this release."""

import sys

from django.conf import settings
from django.core.management import call_command

from apps.core import deployment
from apps.core.queue import install_queue
from evals_site.backups import archive


def migrate(*, backs_up: bool) -> None:
    if deployment.has_migrations_to_apply():
        if backs_up and settings.DATABASE_IS_PRIVATE and deployment.applied_migrations():
            print("Backing up the database before upgrading it.", file=sys.stderr)
            saved = archive.write_before("upgrade", with_files=False)
            print(f"The backup is {saved}.", file=sys.stderr)
        call_command("migrate", verbosity=0)
    call_command("createcachetable", verbosity=0)
    install_queue()
