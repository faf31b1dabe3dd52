"""`context evals datasets import` and `save`, beside a bare COPY of the finished rows."""

import csv
import random
import statistics

import psycopg

from bench.measuring import fresh_server, print_table, timed
from evals_site.launcher import data_folder

SIZES = {100_000: 3, 1_000_000: 1}
TABLE = "datasets_revision"


def write_tasks(path, count):
    rng = random.Random(count)
    words = ["".join(rng.choices("abcdefghilmnoprstu", k=rng.randint(2, 9))) for _ in range(20_000)]
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "question", "answer", "topic"])
        for number in range(count):
            question, answer = (" ".join(rng.choices(words, k=length)) for length in (52, 22))
            writer.writerow([number, f"{question}, please?", answer, words[number % 40]])


def import_and_save(server):
    dataset = server.evals("datasets", "import", "tasks.csv", "--name", "Tasks")
    return server.evals("datasets", "save", dataset["id"])


def bare_copy(server):
    """The same rows, already in COPY's text, into the emptied table."""
    with (
        psycopg.connect(data_folder.database_url(server.data_dir)) as database,
        database.cursor() as cursor,
    ):
        with cursor.copy(f"COPY {TABLE} TO STDOUT") as copy:
            finished = b"".join(copy)
        cursor.execute(f"TRUNCATE {TABLE} CASCADE")
        database.commit()

        def load():
            with cursor.copy(f"COPY {TABLE} FROM STDIN") as copy:
                copy.write(finished)
            database.commit()

        return timed(load)[0]


def _row(count, repeats):
    with fresh_server() as server:
        write_tasks(server.folder / "tasks.csv", count)
        ours, bare = [], []
        for _ in range(repeats):
            seconds, version = timed(lambda: import_and_save(server))
            assert version["taskCount"] == count
            ours.append(seconds)
            bare.append(bare_copy(server))
            server.sql(f"TRUNCATE {TABLE} CASCADE")
        memory = max(each.memory_info().rss for each in server.processes("evals_site.celery"))
        size = (server.folder / "tasks.csv").stat().st_size
    ours, bare = map(statistics.median, (ours, bare))
    return [
        f"{count:,}",
        f"{size / 1e6:.0f} MB",
        f"{ours:.1f} s",
        f"{bare:.2f} s",
        f"{ours / bare:.1f}",
        f"{memory / 1e6:.0f} MB",
    ]


def measure(with_peers):
    heads = [
        "Rows",
        "File",
        "Import and save",
        "Bare COPY",
        "Times as long",
        "Worker's memory after",
    ]
    print_table(heads, (_row(*each) for each in SIZES.items()))
