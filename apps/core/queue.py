from django.conf import settings
from django.db import connection


def install_queue() -> None:
    """Creates the tables that let PostgreSQL serve as Celery's broker."""
    if not settings.QUEUE_IN_DATABASE:
        return
    with connection.cursor() as cursor:
        cursor.execute("SELECT to_regnamespace('pgmq') IS NULL")
        if cursor.fetchone()[0]:
            import pgmq

            pgmq.install_pgmq_from_sql(conn=connection.connection)
