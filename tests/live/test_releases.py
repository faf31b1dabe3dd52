"""What any release has stored must open, whole, in every later one."""

import json
import zipfile
from importlib.metadata import version

import pytest

from tests.releases.record import FOLDER, REPLIES, server_in
from tests.support.live import SAMPLE_STAYS


def as_far_as(now, then):
    """`now` without the fields that have been added since `then`."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: as_far_as(now[name], then[name]) for name in then if name in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(as_far_as, now, then))
    return now


def test_this_release_is_recorded():
    assert (FOLDER / f"{version('evals-site')}.zip").exists()


@pytest.mark.parametrize("backup", sorted(FOLDER.glob("*.zip")), ids=lambda each: each.stem)
def test_a_releases_data_reads_as_it_did(backup, tmp_path):
    with zipfile.ZipFile(backup) as archive:
        replies = json.loads(archive.read(REPLIES))
    with server_in(tmp_path) as server:
        done = server.manage("restore", backup)
        assert done.returncode == 0, done.stderr
        server.environment |= SAMPLE_STAYS
        server.start()
        server.bootstrap()
        for path, then in replies.items():
            assert as_far_as(server.get(path), then) == then, path
