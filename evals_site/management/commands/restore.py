from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import CommandError
from django.db import connection

from apps.accounts.models import User
from apps.agents.models import Agent, Provider
from apps.core import deployment
from apps.core.commands import OperatorCommand
from apps.core.jobs import live_workers
from apps.core.secrets import is_readable
from apps.core.text import counted
from apps.monitors.models import Monitor
from evals_site.backups import archive, database


class Command(OperatorCommand):
    help = "Restores a backup, and brings it up to this release. Stop the server first."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument(
            "--replace", action="store_true", help="back up what is here, and then replace it"
        )

    def handle(self, *args: Any, **options: Any) -> None:
        with archive.opened(options["file"]) as backup, database.reachable(beside_a_server=False):
            backup.check_readable()
            self._make_way(replace=options["replace"])
            files = backup.restore()
            deployment.join(replace=True)
            deployment.migrate()
            unreadable = list(_unreadable_secrets())
        made = backup.manifest["createdAt"][:16].replace("T", " ")
        self.stdout.write(
            f"Restored the database and {counted(files, 'stored file')}, as of {made} UTC."
        )
        if unreadable:
            self.stdout.write(
                "These secrets were saved under another secret key. Put that key back, "
                "or enter them again:\n  " + "\n  ".join(unreadable)
            )

    def _make_way(self, *, replace: bool) -> None:
        tables = connection.introspection.table_names()
        is_ours = User._meta.db_table in tables
        if is_ours and live_workers().exists() and not settings.DATABASE_IS_PRIVATE:
            raise CommandError("A worker is using this database. Stop every process first.")
        if not is_ours and tables and deployment.TABLE not in tables:
            raise CommandError("This database holds another program's tables. Use an empty one.")
        if not is_ours or not User.objects.filter(is_program=False).exists():
            return
        if not replace:
            raise CommandError("This database holds data. Add --replace to replace it.")
        saved = archive.write_before("restore")
        self.stdout.write(f"What was here is in {saved}.")


def _unreadable_secrets() -> Iterator[str]:
    for provider in Provider.objects.select_related("organization"):
        if not is_readable(provider.encrypted_secret):
            yield f"The key of the provider {provider.name}, in {provider.organization.name}"
    for agent in Agent.objects.filter(archived_at=None).select_related("workspace"):
        if not all(map(is_readable, agent.encrypted_headers.values())):
            yield f"The headers of the agent {agent.name}, in {agent.workspace.name}"
    for monitor in Monitor.objects.filter(archived_at=None).select_related("workspace"):
        if not is_readable(monitor.encrypted_webhook):
            yield f"The webhook of the monitor {monitor.name}, in {monitor.workspace.name}"
