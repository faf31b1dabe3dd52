from argparse import ArgumentParser
from typing import Any

from allauth.account.adapter import get_adapter
from allauth.account.forms import default_token_generator
from allauth.account.utils import user_pk_to_url_str
from django.core.management import CommandError

from apps.accounts import audit
from apps.accounts.models import User
from apps.core.commands import OperatorCommand


class Command(OperatorCommand):
    help = "Prints a link at which someone chooses a new password. It needs no mail server."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("email")

    def handle(self, *args: Any, **options: Any) -> None:
        user = User.objects.filter(email=options["email"].lower()).first()
        if user is None:
            raise CommandError(f"Nobody has the address {options['email']}.", returncode=2)
        audit.record_of_account(user, "password.reset_link_made", who="The command line")
        key = f"{user_pk_to_url_str(user)}-{default_token_generator.make_token(user)}"
        self.stdout.write(get_adapter().get_reset_password_from_key_url(key))
