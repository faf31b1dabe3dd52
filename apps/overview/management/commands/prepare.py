from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError, call_command
from django.db import OperationalError, connection
from django.db.migrations.executor import MigrationExecutor
from django.urls import reverse

from apps.accounts.services import setup_token
from apps.core.jobs import forget_local_workers
from apps.core.queue import install_queue


class Command(BaseCommand):
    help = "Brings the database up to date, and prints the first owner's link if there is none."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("origin", help="the address that people open")
        parser.add_argument("--demo", action="store_true", help="add the sample workspace")

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            with connection.cursor() as cursor:
                # Machines that start together take turns. The lock ends with this process.
                cursor.execute("SELECT pg_advisory_lock(hashtext('prepare'))")
        except OperationalError as error:
            raise CommandError(f"Cannot reach the database: {error}") from None
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0)
        call_command("createcachetable", verbosity=0)
        install_queue()
        forget_local_workers()
        if options["demo"]:
            from apps.overview.sample.workspace import add_sample_workspace

            add_sample_workspace()
        if token := setup_token():
            link = options["origin"] + reverse("first_owner", args=[token])
            self.stdout.write(
                f"Open this link to create the owner's account. It works once:\n  {link}"
            )
