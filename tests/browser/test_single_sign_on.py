import subprocess
import sys

import pytest
from aiosmtpd.controller import Controller
from playwright.sync_api import expect

from tests.browser.visitor import Visitor
from tests.support import identity_provider
from tests.support.live import LiveServer, free_port


class Mailbox(list):
    async def handle_DATA(self, server, session, envelope):
        self.append(envelope)
        return "250 OK"


@pytest.fixture
def mailbox():
    controller = Controller(Mailbox(), hostname="127.0.0.1", port=free_port())
    controller.start()
    yield controller
    controller.stop()


@pytest.fixture
def company(tmp_path, mailbox):
    """Evals with a mail server and an identity provider."""
    port = free_port()
    environment = {
        "EVALS_OIDC_ISSUER": f"http://127.0.0.1:{port}/o",
        "EVALS_OIDC_CLIENT_ID": identity_provider.CLIENT_ID,
        "EVALS_OIDC_CLIENT_SECRET": identity_provider.CLIENT_SECRET,
        "EVALS_SMTP_URL": f"smtp+plain://127.0.0.1:{mailbox.port}",
        "NO_PROXY": "127.0.0.1",
    }
    with LiveServer(tmp_path, environment) as server:
        arguments = [
            str(port),
            f"{server.origin}/accounts/sso/callback/",
            tmp_path / "people.sqlite",
        ]
        command = [sys.executable, "-P", identity_provider.__file__, *arguments]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as provider:
            try:
                server.start()
                server.bootstrap()
                assert provider.stdout.readline() == b"ready\n"
                yield server
            finally:
                provider.terminate()


def test_members_and_the_invited_sign_in_through_the_provider(chromium, company, mailbox):
    def arrive(name):
        person = Visitor(chromium, company.origin)
        person.page.goto("/")
        person.follow("Continue with single sign-on")
        person.page.get_by_label("Username").fill(name)
        person.page.get_by_label("Password").fill(identity_provider.PASSWORD)
        person.press("Go")
        return person

    owner = arrive("owner")
    owner.follow("Settings")
    owner.follow("Access", exact=True)
    owner.page.get_by_label("Email addresses").fill("invited@example.com unverified@example.com")
    owner.page.get_by_label("Role", exact=True).select_option(label="Admin")
    owner.press("Invite")
    expect(owner.page.get_by_text("sent it by email")).to_have_count(2)
    assert [mail.rcpt_tos for mail in mailbox.handler] == [
        ["invited@example.com"],
        ["unverified@example.com"],
    ]
    assert f"{company.origin}/invitation/" in mailbox.handler[0].content.decode()

    for _ in ("the first time", "again"):
        expect(arrive("invited").page.locator("h1")).to_have_text("Overview")
    expect(arrive("uninvited").page.get_by_text("Ask an admin for an invitation")).to_be_visible()
    expect(arrive("unverified").page.get_by_text("no verified email address")).to_be_visible()
    assert company.sql("SELECT count(*) FROM accounts_user") == [(2,)]
    owner.follow("Audit log")
    expect(owner.page.get_by_role("row", name="single sign-on")).to_have_count(3)
