import statistics
import tempfile
import time
from contextlib import contextmanager

import requests

from tests.support.live import EMAIL, PASSWORD, LiveServer


@contextmanager
def fresh_server(**environment):
    """`evals-site up` with default settings, on an empty data folder."""
    with tempfile.TemporaryDirectory() as folder, LiveServer(folder, environment) as server:
        server.start()
        server.bootstrap()
        yield server


def signed_in(server):
    browser = requests.Session()
    browser.trust_env = False
    browser.get(f"{server.origin}/accounts/login/")
    form = {
        "login": EMAIL,
        "password": PASSWORD,
        "csrfmiddlewaretoken": browser.cookies["evals_csrf"],
    }
    home = browser.post(f"{server.origin}/accounts/login/", form).url
    browser.headers["X-CSRFToken"] = browser.cookies["evals_csrf"]
    return browser, home


def page(browser, url, target=None):
    """An action that loads a page, or with a `target`, that fragment of it."""
    headers = {"HX-Request": "true", "HX-Target": target} if target else {}

    def load():
        reply = browser.get(url, headers=headers, allow_redirects=False)
        assert reply.status_code == 200, (url, reply.status_code)
        return reply.text

    return load


def first_and_p95(action, times=20):
    """In milliseconds. The first view is given apart too, since nothing is kept for it."""
    taken = [timed(action)[0] * 1000 for _ in range(times)]
    return taken[0], statistics.quantiles(taken, n=20, method="inclusive")[-1]


def print_timings(title, actions):
    rows = (
        [name, *(f"{ms:.0f} ms" for ms in first_and_p95(action))]
        for name, action in actions.items()
    )
    print_table([title, "First", "95th percentile"], rows)


def timed(action):
    began = time.perf_counter()
    result = action()
    return time.perf_counter() - began, result


def summed_pss(processes):
    return sum(each.memory_full_info().pss for each in processes)


def median_seconds(action, times):
    return statistics.median(timed(action)[0] for _ in range(times))


def print_table(heads, rows):
    print("| " + " | ".join(heads) + " |\n" + "|---" * len(heads) + "|", flush=True)
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
