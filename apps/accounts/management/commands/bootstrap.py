import json
import os
from argparse import ArgumentParser
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management import BaseCommand, CommandError
from django.db import OperationalError, ProgrammingError, transaction

from apps.accounts import audit, keys, services
from apps.accounts.actors import actor_for
from apps.accounts.models import KEY_CAPABILITIES


class Command(BaseCommand):
    help = (
        "Makes an owner (password from EVALS_OWNER_PASSWORD), an organization and a workspace "
        "if they are missing, turns Evals on, and prints a new API key."
    )
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--email", required=True)
        parser.add_argument("--org", help="the organization's name")
        parser.add_argument("--python-criteria", action="store_true", help="allow Python criteria")

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            result = self.bootstrap(options["email"], options["org"], options["python_criteria"])
        except ValidationError as error:
            raise CommandError(" ".join(error.messages), returncode=2) from None
        except (OperationalError, ProgrammingError):
            message = "The database is not ready. Start `evals-site up` and wait for /healthz."
            raise CommandError(message, returncode=2) from None
        self.stdout.write(json.dumps(result))

    @transaction.atomic
    def bootstrap(self, email: str, org: str | None, python_criteria: bool) -> dict[str, str]:
        membership, workspace = services.ensure_owner(
            email=email, password=os.environ.get("EVALS_OWNER_PASSWORD"), organization_name=org
        )
        services.set_switches(evals_enabled=True)
        if python_criteria:
            services.set_switches(python_criteria_enabled=True)
        audit.record_for(
            membership.organization_id, "The command line", "owner.bootstrapped", email
        )
        spec = keys.KeySpec("Bootstrap", list(KEY_CAPABILITIES), all_workspaces=True)
        key = keys.create_key(actor=actor_for(membership), workspace=workspace, spec=spec)
        return {
            "orgId": str(membership.organization_id),
            "workspaceId": str(workspace.id),
            "apiKey": key,
        }
