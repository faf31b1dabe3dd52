"""The product's own settings, on a data folder that belongs to this test process alone."""

import os
import tempfile

from tests.support.environment import is_inherited

for name in [name for name in os.environ if not is_inherited(name)]:
    del os.environ[name]
os.environ["EVALS_DATA_DIR"] = f"{tempfile.gettempdir()}/evals-tests-{os.getpid()}"
os.environ["EVALS_SECRET_KEY"] = "only-for-tests-" * 4
os.environ["EVALS_LOG_FORMAT"] = "json"
os.environ["CELERY_BROKER_URL"] = "memory://"  # Tests of the queue itself start the real server.

from evals_site.settings import *  # noqa: E402, F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
