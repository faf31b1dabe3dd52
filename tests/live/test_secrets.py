import html
import itertools
import json
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urljoin

import pytest
import requests
import zstandard

from evals_site.launcher import data_folder
from evals_site.launcher.postgres_programs import find_programs
from tests.accounts.routes import PARAMETER, api_routes
from tests.support.live import EMAIL, PASSWORD, LiveServer
from tests.support.model_server import Reply
from tests.support.otlp import chat, request

SECRET = "planted-provider-secret-4711"
ID = re.compile(r"[0-9a-f]{8}-[0-9a-f-]{27}|[0-9a-f]{32}(-[0-9a-f]{16})?")


@pytest.fixture(scope="module")
def server(tmp_path_factory, model_server):
    with LiveServer(tmp_path_factory.mktemp("secrets"), model_server.environment()) as started:
        started.start()
        started.bootstrap()
        yield started


class Browser(requests.Session):
    def __init__(self, origin):
        super().__init__()
        self.origin, self.trust_env = origin, False
        self.get(f"{origin}/accounts/login/")
        self.home = self.submit(f"{origin}/accounts/login/", login=EMAIL, password=PASSWORD).url

    def submit(self, url, **data):
        return self.post(url, data | {"csrfmiddlewaretoken": self.cookies["evals_csrf"]})

    def crawl(self):
        """Follows every link, fragment and export, a few of each shape."""
        waiting, seen, shapes = [self.home], {self.home}, []
        for url in waiting:
            reply = self.get(url)
            assert reply.status_code < 500, url
            yield url, reply.text
            for link in re.findall(r'(?:href|hx-get|action)="([^"#]+)', reply.text):
                full = urljoin(url, html.unescape(link))
                shape = ID.sub("", full.partition("?")[0])
                if full.startswith(self.home) and full not in seen and shapes.count(shape) < 10:
                    seen.add(full)
                    shapes.append(shape)
                    waiting.append(full)


def test_no_secret_reaches_a_page_a_reply_an_export_a_log_or_a_dump(server, models):
    def quote_the_key(asked):
        return f"You sent {asked.headers['authorization']}"

    models["echo"], models["refuses"] = (
        quote_the_key,
        lambda asked: Reply(quote_the_key(asked), 401),
    )
    browser = Browser(server.origin)
    provider = {
        "kind": "compatible",
        "name": "own",
        "base_url": f"{models.url}/v1",
        "secret": SECRET,
    }
    seen = [
        browser.submit(f"{browser.home}settings/providers/new/", **provider | change).text
        for change in ({"name": "Bad name"}, {})
    ]
    seen += [
        browser.submit(f"{browser.home}settings/providers/test/", provider="own", model=m).text
        for m in ("echo", "refuses")
    ]
    (server.folder / "tasks.csv").write_text("prompt,expected\nHi,Hello\n")
    for flags in (
        ("own:echo", "openai:echo"),
        ("own:refuses",),
        ("openai:right", "--judge-model", "own:echo"),
    ):
        done = server.client("run", "tasks.csv", "--model", *flags)
        seen += [done.stdout, done.stderr]
    spans = request(chat(f"My key is {server.key}", f"And the server's is {models.KEY}"))
    server.evals("traces", "import", "-", stdin=json.dumps(spans))
    assert any(SECRET in each.headers["authorization"] for each in models.requests)

    pages = dict(browser.crawl())
    assert all(
        any(part in url for url in pages)
        for part in ("/export/", "/providers/0", "/audit/", "/runs/")
    )
    seen += [
        *pages.values(),
        browser.get(f"{browser.home}traces/export/?format=otlp&source=all").text,
    ]
    ids = {match[0] for url in pages for match in ID.finditer(url)}
    unknown = set()  # Pairs of a kind of thing and an id that is not one.
    reads = [route.pattern for route in api_routes() if route.method == "GET"]
    for pattern, id in itertools.product(sorted(reads, key=len), ids):
        kind, url = PARAMETER.split(pattern)[0], PARAMETER.sub(id, pattern)
        if (kind, id) not in unknown and url not in pages:
            reply = browser.get(
                f"{server.origin}{url}?source=all", headers={"X-API-Key": server.key}
            )
            pages[url] = reply.text
            seen.append(reply.text)
            if reply.status_code == 404 and len(PARAMETER.findall(pattern)) == 1:
                unknown.add((kind, id))
    assert "You sent Bearer [key]" in "".join(seen)

    dump = [
        find_programs(major=None, account=None) / "pg_dump",
        data_folder.database_url(server.data_dir),
    ]
    seen += [subprocess.check_output(dump, text=True), server.log]
    seen += [
        zstandard.decompress(data).decode()
        for (data,) in server.sql("SELECT data FROM traces_body")
    ]
    files = [*server.data_dir.glob("files/**/*"), server.data_dir / "postgres" / "server.log"]
    seen += [file.read_text(errors="replace") for file in files if file.is_file()]
    for secret in (SECRET, models.KEY, server.key.rpartition("_")[2], PASSWORD):
        assert [text[:200] for text in seen if secret in text] == []


def test_a_rate_limit_holds_across_processes(server):
    key = server.bootstrap()["apiKey"]
    server.sql("UPDATE accounts_deployment SET personal_key_rate = 20")

    def ask(_):
        with requests.Session() as session:
            session.trust_env = False
            reply = session.get(
                f"{server.origin}/api/v1/evals/datasets", headers={"X-API-Key": key}
            )
        return reply.status_code

    time.sleep(max(time.time() % 60 - 52, 0) and 60 - time.time() % 60)  # Stay inside one window.
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(ask, range(60)))
    server.sql("UPDATE accounts_deployment SET personal_key_rate = 7500")
    assert (found.count(200), found.count(429)) == (20, 40)


def test_the_production_settings_pass_djangos_checks(server):
    done = server.manage(
        "check", "--deploy", "--fail-level", "WARNING", EVALS_ORIGIN="https://evals.example.com"
    )
    assert (done.returncode, done.stderr) == (0, "")
    policy = server.http.get(f"{server.origin}/accounts/login/").headers["Content-Security-Policy"]
    assert ("default-src 'self'" in policy, "script-src" in policy, "unsafe-eval" in policy) == (
        True,
        False,
        False,
    )
