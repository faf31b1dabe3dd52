import re
from typing import Any

from psycopg.conninfo import conninfo_to_dict, make_conninfo

from evals_site.errors import OperatorError, need_scale_extra


def broker_at(url: str, database_url: str) -> tuple[str, dict[str, Any]]:
    """Celery's address and transport options for CELERY_BROKER_URL."""
    if url in ("", "pgmq://"):
        return "pgmq://database", {
            "conn_string": pgmq_connection_string(database_url),
            "init_extension": False,
            "use_notify": True,
            "notify_throttle_interval_ms": 0,
            "wait_time_seconds": 0,
            "pool_size": 4,
            "pool_timeout": 5,
        }
    url = re.sub("^valkey", "redis", url)
    if url.startswith("sentinel"):
        raise OperatorError("CELERY_BROKER_URL cannot name a sentinel. Give the server's address.")
    if not url.startswith("redis"):
        return url, {}
    if url.startswith("rediss") and "ssl_cert_reqs=" not in url:  # Or kombu checks no certificate.
        url += f"{'&' if '?' in url else '?'}ssl_cert_reqs=required"
    need_scale_extra("redis", "CELERY_BROKER_URL")
    return url, {"socket_connect_timeout": 2, "socket_timeout": 5, "socket_keepalive": True}


def pgmq_connection_string(database_url: str) -> str:
    """pgmq rewrites a connection string unquoted, and without options such as `sslmode`.

    It puts the password last, and libpq lets a later keyword win, so the whole string rides there.
    """
    blank = dict.fromkeys(("host", "port", "dbname", "user"), "")
    return make_conninfo(
        password="'' " + make_conninfo("", **blank | conninfo_to_dict(database_url))
    )
