import pytest
from django.core.management import call_command
from psycopg.conninfo import conninfo_to_dict

from evals_site.broker import pgmq_connection_string


@pytest.mark.django_db
def test_no_migration_is_missing():
    call_command("makemigrations", "--check", "--dry-run")


def test_the_queue_connects_with_every_part_of_the_database_url():
    from pgmq.base import PGMQConfig

    url = "postgresql://app:p%20w%27d@db.example.com:6543/evals?sslmode=verify-full"
    used = PGMQConfig(conn_string=pgmq_connection_string(url)).dsn
    assert conninfo_to_dict(used) == conninfo_to_dict(url)
