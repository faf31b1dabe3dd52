from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import BaseCommand, CommandError, call_command
from django.db import OperationalError

from apps.core import deployment


class Command(BaseCommand):
    help = "Checks this machine's secret key and storage against the database's, then prepares it."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--origin", default=settings.LINK_ORIGIN, help="what people open")
        parser.add_argument("--demo", action="store_true", help="add the sample workspace")
        parser.add_argument(
            "--replace", action="store_true", help="make this key and storage the deployment's"
        )

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            deployment.join(replace=options["replace"])
        except OperationalError as error:
            raise CommandError(f"Cannot reach the database: {error}") from None
        except ImproperlyConfigured as error:
            raise CommandError(error) from None
        call_command("prepare", options["origin"], demo=options["demo"])
