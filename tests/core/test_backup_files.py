"""The archive itself. tests/live/test_backups.py dumps and restores real databases."""

import os
import zipfile

import pytest
from django.core.files.storage import default_storage

from evals_site.backups import archive, database
from evals_site.errors import OperatorError


@pytest.fixture(autouse=True)
def small_dump(db, monkeypatch):
    monkeypatch.setattr(database, "dump", lambda into: into.write(b"rows"))


def refuse(*_):
    raise PermissionError


def test_a_backup_can_go_to_a_drive_with_no_hard_links(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "link", refuse)
    archive.write(tmp_path / "backup.zip")
    assert [each.name for each in tmp_path.iterdir()] == ["backup.zip"]
    with zipfile.ZipFile(tmp_path / "backup.zip") as backup:
        assert backup.read(archive.DUMP) == b"rows"


def test_a_backup_of_the_database_alone_does_not_list_the_storage(tmp_path, monkeypatch):
    monkeypatch.setattr(default_storage, "listdir", refuse)
    assert archive.write(tmp_path / "backup.zip", with_files=False) == 0


def test_a_backup_that_fails_leaves_the_last_one_and_no_draft(tmp_path, monkeypatch):
    def fail(into):
        into.write(b"half")
        raise OperatorError

    monkeypatch.setattr(database, "dump", fail)
    (tmp_path / "backup.zip").write_bytes(b"the last one")
    with pytest.raises(OperatorError):
        archive.write(tmp_path / "backup.zip")
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"the last one"]
