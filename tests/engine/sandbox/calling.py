import asyncio

from apps.engine.sandbox.api import (
    Limits,
    run_check,
    run_script,
)

MIB = 1024 * 1024
TASK = {"prompt": "2+2?", "expected": "4", "context": "", "metadata": {"n": 1}, "tool_calls": []}
SLEEPS = "import time; open('/tmp/asleep', 'w').close(); time.sleep(60)"


def check(body, folders=None, answer="4"):
    code = "def check(answer, task):\n    " + body.replace("\n", "\n    ")
    return asyncio.run(run_check(code, answer, TASK, folders or {}))


def script(code, folders=None, writes_output=True, **limits):
    call = run_script(code, folders or {}, Limits(**limits), writes_output=writes_output)
    return asyncio.run(call)
