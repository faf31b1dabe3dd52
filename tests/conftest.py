import math
import os
import shutil
import tempfile

import pytest
from django.conf import settings as django_settings
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from apps.accounts.models import Membership
from evals_site.launcher.postgres import private_database
from tests.support import factories, migrated
from tests.support.api import Api
from tests.support.live import LiveServer
from tests.support.model_server import ModelServer
from tests.support.otlp import Sender

hypothesis_settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
hypothesis_settings.load_profile("seeded")


def pytest_configure(config):
    if not hasattr(config, "workerinput"):
        os.environ[migrated.VARIABLE] = folder = tempfile.mkdtemp(prefix="evals-migrated-")
        config.add_cleanup(lambda: shutil.rmtree(folder))


def pytest_collection_modifyitems(items):
    """The long ones first, so that the processes end together."""
    items.sort(key=lambda item: item.path.parent.name not in ("live", "browser"))


@pytest.fixture(scope="session")
def django_db_modify_db_settings():
    migrated.copy_to(django_settings.DATA_DIR)
    django_settings.DATABASES["default"]["TEST"]["TEMPLATE"] = "postgres"
    with private_database(django_settings.DATA_DIR):
        yield
    shutil.rmtree(django_settings.DATA_DIR)


@pytest.fixture(autouse=True)
def nothing_is_slow(monkeypatch):
    """Or a busy machine would have a test read figures that were kept a moment before."""
    monkeypatch.setattr("apps.core.keeping.WORTH_KEEPING_SECONDS", math.inf)


@pytest.fixture
def workspace(db):
    return factories.make_organization("owner@example.com")


@pytest.fixture
def elsewhere(workspace):
    """A workspace of another organization."""
    return factories.make_organization("stranger@example.com", "Other Co")


@pytest.fixture
def owner(workspace):
    return Membership.objects.get(organization=workspace.organization, role__kind="owner")


@pytest.fixture
def pages(client, owner):
    client.force_login(owner.user)
    return client


@pytest.fixture
def api(owner, workspace):
    return Api(factories.make_key(owner, workspace))


@pytest.fixture
def send(api):
    return Sender(api.key)


@pytest.fixture(scope="session")
def model_server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def models(model_server, monkeypatch):
    """A stand-in for the paid providers, set up as `openai`."""
    model_server.reset()
    monkeypatch.setenv("OPENAI_BASE_URL", f"{model_server.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", model_server.KEY)
    return model_server


@pytest.fixture(scope="session")
def live_session(tmp_path_factory, model_server):
    with LiveServer(tmp_path_factory.mktemp("live"), model_server.environment()) as server:
        server.start("--demo")
        server.bootstrap()
        yield server


@pytest.fixture
def live(live_session, models):
    """`evals-site up --demo`, with its own database and a real worker."""
    return live_session
