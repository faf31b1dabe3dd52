from psycopg.conninfo import conninfo_to_dict, make_conninfo


def pgmq_connection_string(database_url: str) -> str:
    """pgmq rewrites a connection string unquoted, and without options such as `sslmode`.

    It puts the password last, and libpq lets a later keyword win, so the whole string rides there.
    """
    blank = dict.fromkeys(("host", "port", "dbname", "user"), "")
    return make_conninfo(
        password="'' " + make_conninfo("", **blank | conninfo_to_dict(database_url))
    )
