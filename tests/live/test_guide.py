import os
import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

from tests.support.live import PROGRAMS, LiveServer
from tests.support.model_server import add_up

GUIDE = Path(__file__).resolve().parents[2] / "docs" / "cli-guide.md"


def test_the_guides_commands_go_from_nothing_to_a_gated_run(tmp_path, models):
    models["gpt-4o"] = add_up
    blocks = re.findall(r"```sh\n(.*?)```", GUIDE.read_text(), re.DOTALL)
    unused = LiveServer(tmp_path, models.environment())
    variables = unused.environment | {"PORT": str(unused.port), "no_proxy": "127.0.0.1"}
    variables["PATH"] = f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"
    del variables["CONTEXT_APP_ORIGIN"]
    script = "trap 'kill $! 2> /dev/null || true' EXIT\n" + "".join(blocks)
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script],
        env=variables,
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert [len(models.asked(name)) for name in ("gpt-4o", "gpt-4o-mini")] == [4, 4]
    assert ElementTree.parse(tmp_path / "results.xml").getroot().get("failures") == "0"
