from tests.support.live import LiveServer


def test_a_reset_link_with_the_server_stopped_is_refused_in_plain_words(tmp_path):
    with LiveServer(tmp_path) as stopped:
        done = stopped.manage("reset_password", "owner@example.com")
    assert done.returncode == 1
    assert "Cannot reach the database" in done.stderr
    assert "Traceback" not in done.stderr
