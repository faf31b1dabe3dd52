import pytest

from apps.engine.sandbox import pool
from apps.engine.sandbox.api import (
    prepare,
)


@pytest.fixture(scope="module", autouse=True)
def built():
    prepare()


@pytest.fixture
def own_pool(monkeypatch, tmp_path):
    """A pool with no children yet, whose folders are under `tmp_path`."""
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(pool, "_pool", pool.Pool())
