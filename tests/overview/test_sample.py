"""The sample workspace, from its first start to its removal."""

from datetime import timedelta
from io import BytesIO

import pytest
from django.core.exceptions import ValidationError
from django.db import connection
from django.utils import timezone

from apps.accounts.models import Deployment, Workspace
from apps.accounts.services import switches
from apps.agents.models import Agent
from apps.agents.specs import Setup
from apps.benchmarks.models import Benchmark
from apps.core.uploads import store_upload
from apps.datasets.models import Dataset
from apps.feedback.models import Rating
from apps.overview.sample import chats, own_address
from apps.overview.sample.removal import delete_removed_sample
from apps.overview.sample.workspace import add_sample_workspace
from apps.runs.models import Run
from apps.runs.services import stop_run
from apps.traces import rollups
from apps.traces.intake import take_in
from apps.traces.models import SavedView
from apps.workflows.models import Suggestion
from tests.accounts.routes import page_routes
from tests.support import factories
from tests.support.agents import stored
from tests.support.live import wait_for
from tests.support.otlp import chat

MARK = "This is a sample workspace."
# The log records the removal, and the `sample` provider is there with no sample workspace too.
OUTLASTING = ("accounts_auditentry", "engine_providerload")


@pytest.fixture
def add_sample(transactional_db, live_server, settings, monkeypatch):
    settings.SAMPLE_MODELS_URL = f"{live_server.url}/samples/v1"
    monkeypatch.setattr(chats, "CHATS", 40)

    def add():
        add_sample_workspace()
        return Workspace.objects.filter(is_sample=True).first()

    return add


def everything_kept(settings):
    counts = {}
    with connection.cursor() as cursor:
        for table in set(connection.introspection.table_names()) - set(OUTLASTING):
            cursor.execute(f'SELECT count(*) FROM "{table}"')
            (counts[table],) = cursor.fetchone()
    return counts, {each for each in settings.DATA_DIR.glob("files/**/*") if each.is_file()}


def run_of(name, number=1):
    return Run.objects.get(benchmark__name=name, number=number)


def check_features(sample, pages):
    helped = factories.finish(run_of("Help desks"))
    assert helped.status == "COMPLETED", helped.error
    passed = helped.attempts.filter(outcome="passed")
    recorded, endpoint, mcp = (passed.filter(cell_number=cell) for cell in range(3))
    assert [spec.kind for spec in helped.specs] == ["recorded", "endpoint", "built_in"]
    assert 0 < recorded.count() < endpoint.count() <= mcp.count()
    assert mcp[0].tool_calls[0]["name"] == "search_help"

    assert (switches().python_criteria_enabled, switches().allowed_addresses) == (False, "")
    with pytest.raises(ValidationError, match="Python criteria are off"):
        factories.make_run(Benchmark.objects.get(name="Overpayments"))

    factories.finish(run_of("Refund clerks"))
    stop_run(run=run_of("Refund clerks", 2))
    run_of("Refund clerks", 2).delete()  # Its 720 attempts would add only time.
    factories.finish_turns()
    assert factories.finish_operations().status == "COMPLETED"
    rollups.merge()
    assert Rating.objects.filter(reviewer__is_program=True).exists()
    assert Benchmark.objects.get(name="Help desks").pinned_run_id == helped.id
    assert {each.original_passed for each in run_of("Refund clerks").overrules.all()} == {True}
    assert Suggestion.objects.get().size > 0
    assert Dataset.objects.get(name="Chats that went wrong").added > 0
    failed = pages.get(f"/w/{sample.slug}/traces/?{SavedView.objects.get().query}")
    assert "Order " in failed.text

    for route in page_routes():
        if route.rule.in_workspace and route.pattern.count("<") == 1:
            page = pages.get(route.url({"workspace": sample.slug}))
            if page.status_code == 200 and b"<html" in page.getvalue():
                assert MARK in page.text, route


def test_the_sample_really_runs_and_one_click_removes_it_whole(
    add_sample, pages, workspace, send, settings
):
    send(*chat("Our own"))
    stored(workspace, "own.txt", b"Our own")
    workspace.organization.prices.create(model="trainee", input=1, output=1)
    factories.finish_turns()
    rollups.merge()
    before = everything_kept(settings)
    sample = add_sample()
    check_features(sample, pages)
    store_upload(workspace_id=sample.id, name="a.csv", stream=BytesIO(b"a"), size=1)
    going = factories.begin_work(run_of("Refund skill"))
    wait_for(lambda: run_of("Refund skill").answered)

    assert not going.done()
    home = pages.post(f"/w/{sample.slug}/settings/sample/remove/", follow=True).text
    assert ("Removed Sample shop." in home, MARK in home) == (True, False)
    assert pages.get(f"/w/{sample.slug}/").status_code == 404
    wait_for(lambda: delete_removed_sample() or not Workspace.objects.filter(is_sample=True))
    going.result(timeout=30)
    assert everything_kept(settings) == before

    take_in(sample, chats.month_of_chats(timezone.now()))  # As a request still under way might.
    Deployment.objects.update(sample_removed_at=timezone.now() - timedelta(hours=2))
    delete_removed_sample()
    assert (add_sample(), switches().removed_sample_id) == (None, None)
    assert everything_kept(settings) == before


def test_its_agents_follow_the_server_to_another_port(add_sample, settings):
    agents = Agent.objects.filter(workspace=add_sample()).exclude(encrypted_headers={})
    settings.SAMPLE_MODELS_URL = moved = "http://127.0.0.1:8123/samples/v1"
    own_address.follow()
    found = {url for each in agents for url in Setup.model_validate(each.setup).addresses}
    assert found == {f"{moved}/mcp", f"{moved}/chat/completions"}
    assert {url for each in agents for url in each.encrypted_headers} == found


def test_no_other_workspace_can_be_removed_that_way(pages, workspace):
    page = pages.post(f"/w/{workspace.slug}/settings/sample/remove/", follow=True).text
    assert "Only the sample workspace can be removed." in page
    assert switches().sample_removed_at is None
