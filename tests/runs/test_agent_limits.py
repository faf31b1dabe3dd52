"""Whose fault a failure is: the agent's, its provider's, or the set-up's."""

import pytest

from apps.datasets.content import TaskContent
from apps.runs.costs import refresh_costs
from apps.traces.models import Session
from tests.support import factories
from tests.support.agents import allow_python, calling, python, run_agents, script, stored
from tests.support.factories import make_agent, make_dataset
from tests.support.model_server import Reply, verdict

pytestmark = pytest.mark.django_db(transaction=True)


def test_an_agent_that_always_runs_out_of_steps_does_not_stop_the_run(workspace, models):
    models["lost"] = calling("list_files")
    lost = make_agent(workspace, "Lost", "openai:lost", tools=["read_files"], max_steps=1)
    run = run_agents(make_dataset(workspace, factories.sums(40)), make_agent(workspace), lost)
    assert (run.status, run.summary["values"][1]["agentErrors"]) == ("COMPLETED", 40)


def test_waiting_for_a_busy_provider_is_not_the_agents_time(workspace, models):
    replies = iter([Reply("Busy", status=429, headers={"Retry-After": "2"}), "1"])
    models["busy"] = lambda _: next(replies)
    agent = make_agent(workspace, model="openai:busy", tools=["read_files"], max_seconds=1)
    dataset = make_dataset(workspace, factories.sums(1), [factories.NUMBER])
    assert run_agents(dataset, agent).attempts.get().outcome == "passed"


def test_an_mcp_server_that_refuses_the_key_fails_the_run(workspace, models):
    models[""] = Reply("Wrong token", status=401)
    run = run_agents(make_dataset(workspace), make_agent(workspace, mcp_servers=[models.url]))
    assert run.status == "FAILED"
    assert "answered 401" in run.error
    assert "Wrong token" in run.error


def test_broken_output_can_still_be_graded(workspace, models):
    allow_python()
    models["messy"] = script(
        calling("run_python", code="import os; os.mkdir('/output/a'); open('/output/a/b', 'w')"),
        calling("write_file", name="a", content="In the folder's place"),
        calling("write_file", name="chart.png", content="Not a picture"),
        "Done.",
    )
    models["judge"] = script(
        calling("read_file", path="/output/chart.png"),
        lambda read: verdict("not a PNG" not in read[0]),
    )
    judge = factories.JUDGE | {"kind": "agent_judge"}
    dataset = make_dataset(workspace, factories.sums(1), [python("return True"), judge])
    agent = make_agent(workspace, model="openai:messy", tools=["python", "write_files"])
    grades = run_agents(dataset, agent).attempts.get().grades.order_by("id")
    assert [each.passed for each in grades] == [True, False]


def test_a_skills_files_do_not_change_how_the_task_arrives(workspace, models):
    version = factories.make_skill_version(workspace, files=[stored(workspace, "ref.md", b"Ref")])
    task = TaskContent("Add.", "3", input_files=[stored(workspace, "a.csv", b"1,2")])
    choices = {"skill_version_ids": [None, version.id], "base_agent_id": make_agent(workspace).id}
    benchmark = factories.compare(make_dataset(workspace, [task]), "", **choices)
    factories.finish(factories.make_run(benchmark))
    assert [each.prompt for each in models.requests] == ["Add.\n\nFile: a.csv\n1,2"] * 2


def test_the_judges_of_recorded_answers_are_repriced(workspace, models):
    dataset = make_dataset(workspace, [TaskContent("a", metadata={"r": "b"})], [factories.JUDGE])
    run = factories.finish(factories.make_run(factories.compare(dataset, recorded_column="r")))
    Session.objects.update(cost=5)
    refresh_costs(workspace=workspace)
    assert run.attempts.get().judge_cost == 5
