from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.core.management import BaseCommand, CommandError
from django.db import OperationalError


class OperatorCommand(BaseCommand):
    """What the person who runs the server can put right ends in one line, not a traceback."""

    requires_system_checks = ()

    def execute(self, *args: Any, **options: Any) -> None:
        try:
            super().execute(*args, **options)
        except OperationalError as error:
            raise CommandError(f"Cannot reach the database: {error}") from None
        except (ImproperlyConfigured, OSError) as error:
            raise CommandError(error) from None
