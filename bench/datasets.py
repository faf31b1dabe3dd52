"""Importing beside a bare COPY, the pages of a huge dataset, and commands at two sizes."""

import csv
import random
import statistics
from functools import partial

import psycopg

from bench.measuring import fresh_server, page, print_table, print_timings, signed_in, timed
from evals_site.launcher import data_folder

SIZES = {100_000: 3, 1_000_000: 1}
COMMAND_SIZES = (3000, 30_000)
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


def import_tasks(server, name, file="tasks.csv"):
    return server.evals("datasets", "import", file, "--name", name)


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


def _holding(load, words):
    def checked():
        assert words in load(), words

    return checked


def _pages(server, dataset):
    browser, home = signed_in(server)
    api, url = f"/datasets/{dataset['id']}", f"{home}datasets/{dataset['id']}/"
    (task,), size = server.get(f"{api}/items", limit=1)["items"], f"{dataset['taskCount']:,}"
    of_task, topic = f"{home}datasets/tasks/{task['id']}/", task["metadata"]["topic"]
    pages = {
        "Tasks": (url, None, size),
        "Criteria": (f"{url}criteria/", None, size),
        "Versions": (f"{url}versions/", None, size),
        "Changes": (f"{url}changes/?to=1", None, f"{size} added"),
        "A task's editor": (f"{of_task}edit/", "row", task["prompt"]),
        "Search, a common word": (f"{url}?q=please", "results", task["id"]),
        "Search, one request for a rare word": (f"{url}?q=zzz", "results", "task-rows"),
        "Metadata filter": (f"{url}?m=topic={topic}", "results", task["id"]),
        "Metadata menu": (f"{url}?values_of=topic", "menu", topic),
    }
    return {
        name: _holding(page(browser, address, target), words)
        for name, (address, target, words) in pages.items()
    } | {
        "API: the dataset": partial(server.get, api),
        "API: 100 tasks": partial(server.get, f"{api}/items", limit=100),
        "API: 100 changes": partial(server.get, f"{api}/diff", limit=100, to=1),
    }


def _time_pages(server, dataset, state):
    print_timings(f"{dataset['taskCount']:,} tasks, {state}", _pages(server, dataset))


def _time_beside(server, huge):
    _time_pages(server, huge, "saved")
    last = str(huge["taskCount"] - 1)
    search = ("datasets", "items", "list", "--dataset", huge["id"], "--query", last)
    seconds, found = timed(lambda: server.evals(*search))
    assert [each["metadata"]["id"] for each in found] == [last]
    print_table(["Search to the end", "Time"], [["A word in the last task", f"{seconds:.1f} s"]])
    write_tasks(server.folder / "small.csv", 100)
    _time_pages(server, import_tasks(server, "Small", "small.csv"), "beside those")


def _command_times(server, count):
    write_tasks(server.folder / "some.csv", count)
    id, times = import_tasks(server, f"Some {count}", "some.csv")["id"], {}
    browser, home = signed_in(server)

    def run(name, *arguments):
        times[name], result = timed(lambda: server.evals("datasets", *arguments))
        return result

    assert len(run("List the tasks", "items", "list", "--dataset", id)) == count
    assert len(run("Diff", "diff", id)["items"]) == count
    server.evals("datasets", "save", id)
    for format in ("csv", "jsonl", "zip"):
        run(f"Export {format}", "export", id, "--format", format, "--output", "exported")
        copy = run(f"Import {format}", "import", "exported", "--name", f"{format} {count}")
        assert copy["taskCount"] == count
    edit = {"action": "set", "key": "topic", "value": "one"}
    times["Edit all together"], reply = timed(
        lambda: browser.post(f"{home}datasets/{id}/tasks/edit/", edit)
    )
    assert f"Unsaved: {count:,} changed" in reply.text
    replaced = run("Replace", "import", "exported", "--dataset", id, "--replace")
    assert (replaced["taskCount"], replaced["hasUnsavedChanges"]) == (count, False)
    return times


def _time_commands(server):
    few, many = (_command_times(server, count) for count in COMMAND_SIZES)
    print_table(
        ["Work", *(f"{count:,} tasks" for count in COMMAND_SIZES), "Times as long"],
        ([k, f"{few[k]:.2f} s", f"{many[k]:.2f} s", f"{many[k] / few[k]:.1f}"] for k in few),
    )


def _row(count, repeats):
    is_huge = count == max(SIZES)
    with fresh_server() as server:
        write_tasks(server.folder / "tasks.csv", count)
        ours, bare = [], []
        for _ in range(repeats):
            importing, dataset = timed(lambda: import_tasks(server, "Tasks"))
            if is_huge:
                _time_pages(server, dataset, "just imported")
            saving, version = timed(partial(server.evals, "datasets", "save", dataset["id"]))
            assert version["taskCount"] == count
            if is_huge:
                _time_beside(server, dataset)
            ours.append(importing + saving)
            bare.append(bare_copy(server))
            server.sql(f"TRUNCATE {TABLE} CASCADE")
        memory = max(each.memory_info().rss for each in server.processes("evals_site.celery"))
        size = (server.folder / "tasks.csv").stat().st_size
        if not is_huge:
            _time_commands(server)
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
    print_table(heads, [_row(*each) for each in SIZES.items()])
