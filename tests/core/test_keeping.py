import pytest

from apps.core import keeping


@pytest.fixture(autouse=True)
def everything_is_slow(db, nothing_is_slow, monkeypatch):
    monkeypatch.setattr(keeping, "WORTH_KEEPING_SECONDS", -1)


def test_a_result_is_kept_for_its_state_even_if_it_is_none():
    assert keeping.kept("a", lambda: None) is None
    assert keeping.kept("a", lambda: 1) is None
    assert keeping.kept("b", lambda: 2) == 2


def test_another_release_does_not_read_what_this_one_kept(settings):
    figures = settings.CACHES["figures"]
    assert figures["KEY_PREFIX"] == settings.RELEASE
    keeping.kept("a", lambda: 1)
    settings.CACHES = settings.CACHES | {"figures": figures | {"KEY_PREFIX": "99.0"}}
    assert keeping.kept("a", lambda: 2) == 2
