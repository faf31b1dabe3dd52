"""Stand-in models that use tools, and what tests need to run agents."""

import json
from io import BytesIO

from apps.accounts.models import Deployment
from apps.accounts.services import switches
from apps.core import stored_files
from tests.support import factories
from tests.support.model_server import Reply


def calling(name, /, **arguments):
    return Reply(tool_calls=[(name, json.dumps(arguments))])


def tool_results(request):
    return [each["content"] for each in request.body["messages"] if each["role"] == "tool"]


def script(*steps):
    """A model that takes these steps in turn. A function gets the tools' results so far."""

    def program(request):
        results = tool_results(request)
        step = steps[min(len(results), len(steps) - 1)]
        return step(results) if callable(step) else step

    return program


def stored(workspace, name, content):
    return stored_files.store(workspace.id, name, BytesIO(content))


def python(body, name="Check", **options):
    code = "def check(answer, task):\n" + "".join(f"    {line}\n" for line in body.splitlines())
    return {"name": name, "kind": "code_verifier", "code": code, **options}


def allow_python(**others):
    Deployment.objects.update_or_create(
        id=switches().id, defaults={"python_criteria_enabled": True, **others}
    )


def run_agents(dataset, *agents, **options):
    benchmark = factories.compare(dataset, agent_ids=[agent.id for agent in agents])
    return factories.finish(factories.make_run(benchmark, **options))
