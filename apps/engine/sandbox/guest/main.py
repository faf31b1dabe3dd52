"""The component's one export."""

import json
import os
import random
import sys
from typing import Any

from .checks import run_check
from .scripts import run_script

REASON_CHARACTERS = 30_000

# Given back when memory runs out, so that there is room to say so.
_reserve = [bytes(256 * 1024)]


class WitWorld:
    def run(self, request: str) -> str:
        try:
            value, reason = _dispatch(json.loads(request))
        except MemoryError:
            _reserve.clear()
            return '{"out_of_memory": true}'
        return json.dumps({"value": value, "reason": reason[:REASON_CHARACTERS]})


def _dispatch(request: dict[str, Any]) -> tuple[bool | float | None, str]:
    random.seed(os.urandom(16))  # The snapshot holds the seed from the build.
    os.chdir(request["directory"])
    sys.path.clear()  # It names folders that only the build had.
    if request["kind"] == "check":
        return run_check(request["code"], request["answer"], request["task"], request["files"])
    sys.path.append(request["directory"])
    return None, run_script(request["code"])
