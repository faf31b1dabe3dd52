"""Steps that several of the whole jobs share, each done by clicking."""

from tests.support.live import PASSWORD
from tests.support.otlp import request


def start_workspace(owner, name):
    """So that a job starts from empty pages, whatever other tests have stored."""
    page = owner.sign_in()
    owner.follow("Settings")
    page.locator("form", has_text="New workspace").get_by_label("Name").fill(name)
    owner.press("Create workspace")
    owner.follow("Overview")
    return page


def open_access(admin):
    admin.follow("Settings")
    admin.follow("Access", exact=True)


def invite(admin, role, *emails):
    """The links, from the Access page."""
    admin.page.get_by_label("Email addresses").fill(", ".join(emails))
    admin.page.get_by_label("Role", exact=True).select_option(label=role)
    admin.press("Invite")
    admin.page.get_by_text(f"For {emails[-1]}").wait_for()
    return admin.page.locator(".snippet pre").all_inner_texts()


def join(guest, link):
    guest.page.goto(link)
    guest.page.get_by_label("Password").fill(PASSWORD)
    guest.press("Create account")
    return guest.page


def create_key(member, name):
    """From the API keys page."""
    member.page.get_by_label("Name", exact=True).fill(name)
    member.press("Create key")
    return member.page.locator("#new-key").inner_text()


def send_traces(live, key, spans):
    url, headers = f"{live.origin}/v1/traces", {"X-API-Key": key}
    reply = live.http.post(url, json=request(list(spans)), headers=headers)
    assert (reply.status_code, reply.json()) == (200, {})
