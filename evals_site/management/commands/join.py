import sys
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.db import connection
from django.urls import reverse

from apps.accounts.services import setup_token
from apps.core import deployment
from apps.core.commands import OperatorCommand
from apps.core.jobs import forget_local_workers
from evals_site.backups import archive


class Command(OperatorCommand):
    help = "Checks this machine's secret key and storage against the database's, then prepares it."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--origin", default=settings.LINK_ORIGIN, help="what people open")
        parser.add_argument("--demo", action="store_true", help="add the sample workspace")
        parser.add_argument(
            "--replace", action="store_true", help="make this key and storage the deployment's"
        )

    def handle(self, *args: Any, **options: Any) -> None:
        with connection.cursor() as cursor:
            # Machines that start together take turns. The lock ends with this process.
            cursor.execute("SELECT pg_advisory_lock(hashtext('prepare'))")
        deployment.check_release()
        deployment.join(replace=options["replace"])
        self._back_up_before_an_upgrade()
        deployment.migrate()
        forget_local_workers()
        if options["demo"]:
            from apps.overview.sample.workspace import add_sample_workspace

            add_sample_workspace()
        if token := setup_token():
            link = options["origin"] + reverse("first_owner", args=[token])
            self.stdout.write(
                f"Open this link to create the owner's account. It works once:\n  {link}"
            )

    def _back_up_before_an_upgrade(self) -> None:
        is_upgrade = deployment.has_migrations_to_apply() and deployment.applied_migrations()
        if is_upgrade and settings.DATABASE_IS_PRIVATE:
            print("Backing up the database before upgrading it.", file=sys.stderr)
            print(f"The backup is {archive.write_before('upgrade')}.", file=sys.stderr)
