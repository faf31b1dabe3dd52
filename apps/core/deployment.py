"""Makes sure that a process suits its database: the same release, secret key and files."""

import secrets
from collections.abc import Iterable
from functools import cache

from django.core.exceptions import ImproperlyConfigured
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.core.management import call_command
from django.db import connection, transaction
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder
from django.utils.crypto import salted_hmac

from apps.core.queue import install_queue

TABLE = "core_deployment"
# Lies among the files, so a copy of them all is known for the same storage.
MARKER = "deployment-id"
IF_MEANT = "If you mean to change it, stop every process and run `evals-site join --replace`."


@cache
def _known_migrations() -> set[str]:
    known = MigrationLoader(None).disk_migrations
    replaced = (each for migration in known.values() for each in migration.replaces)
    return set(map(".".join, (*known, *replaced)))


def applied_migrations() -> set[str]:
    return set(map(".".join, MigrationRecorder(connection).applied_migrations()))


def has_migrations_to_apply() -> bool:
    return bool(_known_migrations() - applied_migrations())


def migrate() -> None:
    """Brings the database up to this release."""
    if has_migrations_to_apply():  # Django takes a while to find that it has nothing to do.
        call_command("migrate", verbosity=0)
    call_command("createcachetable", verbosity=0)
    install_queue()


def includes_unknown(migrations: Iterable[str]) -> bool:
    """Which only a newer release can have applied."""
    return not _known_migrations().issuperset(migrations)


def check_release() -> None:
    if includes_unknown(applied_migrations()):
        raise ImproperlyConfigured(
            "This database was written by a newer release of Evals, and is left as it is. "
            "Install that release, or restore a backup from before the upgrade."
        )


@transaction.atomic
def join(*, replace: bool) -> None:
    """The first process records what it has, and so does one that is told to `replace` it."""
    key = salted_hmac("deployment", "", algorithm="sha256").hexdigest()
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(hashtext('join'))")
        # Not a model, since a process that does not belong must not get as far as migrating.
        cursor.execute(f"CREATE TABLE IF NOT EXISTS {TABLE} (key text, marker text)")
        cursor.execute(f"DELETE FROM {TABLE} RETURNING key, marker")
        known = None if replace else cursor.fetchone()
        if known and known[0] != key:
            raise ImproperlyConfigured(
                f"EVALS_SECRET_KEY is not the key that this database is used with. {IF_MEANT}"
            )
        marker = _mark_storage(expected=known[1] if known else "")
        cursor.execute(f"INSERT INTO {TABLE} VALUES (%s, %s)", [key, marker])


def _mark_storage(*, expected: str) -> str:
    """Writes the marker even if it is there, to find out now whether writing is allowed."""
    try:
        found = ""
        if default_storage.exists(MARKER):
            with default_storage.open(MARKER) as file:
                found = file.read().decode()
        if not expected or found == expected:
            marker = found or secrets.token_hex(16)
            default_storage.save(MARKER, ContentFile(marker.encode()))
            return marker
    except Exception as error:  # Each kind of storage has errors of its own.
        raise ImproperlyConfigured(f"Cannot keep files in EVALS_STORAGE_URL: {error}") from None
    raise ImproperlyConfigured(
        f"EVALS_STORAGE_URL is not where this database's files are. {IF_MEANT}"
    )
