import json
from io import BytesIO

import openpyxl
import pytest
from django.core.exceptions import ValidationError

from apps.agents.recorded import store_answers
from apps.benchmarks.models import Benchmark
from apps.core.stored_files import open_stored
from apps.datasets import services as datasets
from apps.datasets.content import TaskContent
from apps.grading.definitions import parse_definitions
from apps.traces.models import Session
from tests.support import factories, team_servers
from tests.support.agents import allow_python, calling, python, run_agents, script, stored
from tests.support.factories import make_agent, make_dataset, make_skill_version
from tests.support.live import free_port
from tests.support.model_server import Reply, verdict

pytestmark = pytest.mark.django_db(transaction=True)
ALL_TOOLS = ["read_files", "write_files", "python"]
AGENT_JUDGE = {
    "name": "Files",
    "kind": "agent_judge",
    "instructions": "Look.",
    "output": "pass_fail",
}
SEARCH = """
import os, sys
print(dict(os.environ), sys.argv, globals().keys())
for top in ("/", "..", "/input/..", "/input/../expected", "/expected", "/input", "/output", "/tmp"):
    for folder, _, names in os.walk(top):
        for name in names:
            print(name, open(os.path.join(folder, name), "rb").read(1000))
"""
TOTALS = """
import csv, collections, openpyxl
totals = collections.Counter()
for row in csv.DictReader(open("/input/sales.csv")):
    totals[row["region"]] += int(row["amount"]) + {slip}
book = openpyxl.Workbook()
for pair in sorted(totals.items()):
    book.active.append(pair)
book.save("/output/totals.xlsx")
"""


def workbook(*rows):
    book, content = openpyxl.Workbook(), BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(content)
    return content.getvalue()


def grades(attempt):
    return {each.criterion.name: each.passed for each in attempt.grades.all()}


def test_only_criteria_can_reach_what_is_hidden_from_the_agent(workspace, models):
    allow_python()
    task = TaskContent(
        "Find the key.",
        "MARKER-answer",
        metadata={"note": "MARKER-metadata"},
        input_files=[stored(workspace, "given.txt", b"in plain sight")],
        expected_files=[stored(workspace, "MARKER-name.txt", b"MARKER-file")],
    )
    reads = "(file,) = task.expected_files.values()\n"
    reads += "return True, task.expected + task.metadata['note'] + file.read_text()"
    dataset = make_dataset(workspace, [task], [AGENT_JUDGE, python(reads)])
    models["snoop"] = script(
        calling("list_files"),
        calling("read_file", path="/input/given.txt"),
        calling("read_file", path="/input/../expected/"),
        calling("run_python", code=SEARCH),
        "Nothing.",
    )
    models["judge"] = script(calling("read_file", path="/expected/MARKER-name.txt"), verdict())

    run = run_agents(dataset, make_agent(workspace, model="openai:snoop", tools=ALL_TOOLS))

    sent = json.dumps([(each.headers, each.body) for each in models.asked("snoop")])
    attempt = run.attempts.get()
    assert "MARKER" not in sent
    assert "given.txt b'in plain sight'" in attempt.tool_calls[3]["result"]
    for seen in (str(models.asked("judge")[-1].body), attempt.grades.latest("id").reason):
        assert all(f"MARKER-{where}" in seen for where in ("answer", "metadata", "file"))


def test_a_written_workbook_is_graded_against_the_hidden_one_by_both_kinds(workspace, models):
    allow_python()
    task = TaskContent(
        "Total the sales by region.",
        input_files=[stored(workspace, "sales.csv", b"region,amount\nEast,2\nWest,5\nEast,4\n")],
        expected_files=[stored(workspace, "totals.xlsx", workbook(("East", 6), ("West", 5)))],
    )
    same = python(
        "import openpyxl\n"
        "read = lambda files: list(openpyxl.load_workbook(files['totals.xlsx']).active.values)\n"
        "assert read(task.output_files) == read(task.expected_files)\n"
        "return True"
    )
    dataset = make_dataset(workspace, [task], [AGENT_JUDGE | {"model": "openai:gpt-4o"}, same])
    models["gpt-4o"] = script(
        calling("read_file", path="/output/totals.xlsx"),
        calling("read_file", path="/expected/totals.xlsx"),
        lambda read: verdict(read[0] == read[1] and "East,6" in read[1]),
    )
    agents = []
    for name, slip in (("gpt-4o-mini", 0), ("sloppy", 1)):
        models[name] = script(calling("run_python", code=TOTALS.format(slip=slip)), "Done.")
        agents.append(make_agent(workspace, name, f"openai:{name}", tools=ALL_TOOLS))

    right, wrong = run_agents(dataset, *agents).attempts.order_by("cell_number")

    assert grades(right) == {"Files": True, "Check": True}
    assert grades(wrong) == {"Files": False, "Check": False}
    with open_stored(workspace.id, right.output_files[0]["id"]) as file:
        assert list(openpyxl.load_workbook(file).active.values) == [("East", 6), ("West", 5)]
    own = Session.objects.get(id=right.session_id)
    judged = Session.objects.get(id=right.grades.earliest("id").session_id)
    assert (own.source, own.model_calls, own.cost) == ("run", 2, right.cost)
    assert (judged.source, judged.model_calls, judged.cost) == ("judge", 3, right.judge_cost)
    assert judged.facet("tool") == ["read_file"]
    assert 0 < right.cost < right.judge_cost


def test_an_agent_uses_a_real_mcp_server(workspace, models):
    tasks = [TaskContent("17", "shipped"), TaskContent("99", "lost")]
    called = {
        "name": "Looks",
        "kind": "exact_match",
        "match": "tool_called",
        "tool": "lookup_order",
    }
    dataset = make_dataset(workspace, tasks, [called, {"name": "Same", "kind": "exact_match"}])
    models["user"] = lambda request: script(
        calling("lookup_order", number=request.prompt), lambda results: results[0]
    )(request)
    with team_servers.running("mcp") as url:
        working, away = (
            make_agent(workspace, name, "openai:user", mcp_servers=[f"{address}/mcp"])
            for name, address in (("A", url), ("B", f"http://127.0.0.1:{free_port()}"))
        )
        run = run_agents(dataset, working, away)
        models["user"] = calling("lookup_order", number="17")
        (endless, _) = run_agents(dataset, working).attempts.all()

    found, unknown, *unserved = run.attempts.order_by("cell_number", "task_number")
    assert (found.outcome, grades(unknown)) == ("passed", {"Looks": True, "Same": False})
    assert (
        models.requests[0].body["tools"][0]["function"]["description"] == "Says where an order is."
    )
    assert all(each.is_outage and "The MCP server at" in each.error for each in unserved)
    assert endless.error == "No answer within the limit of 20 steps."


def test_a_slow_agent_ends_at_its_time_limit(workspace, models):
    models["slow"] = Reply("2", delay=5)
    slow = make_agent(workspace, "Slow", "openai:slow", tools=["read_files"], max_seconds=1)
    run = run_agents(make_dataset(workspace, factories.sums(1)), slow, make_agent(workspace))
    attempt = run.attempts.get(cell_number=0)
    assert (attempt.outcome, attempt.is_outage) == ("agent_error", False)
    assert attempt.error == "No answer within the limit of 1 s."


def test_a_mistaken_tool_call_goes_back_to_the_model(workspace, models):
    models["clumsy"] = script(
        calling("run_python", code="1"),
        Reply(tool_calls=[("write_file", "{oops")]),
        calling("write_file", name=10**30, more=json.loads("[" * 300 + "NaN" + "]" * 300)),
        calling("write_file", name="../../a.txt", content="é"),
        "Done.",
    )
    agent = make_agent(workspace, model="openai:clumsy", tools=["write_files"])
    attempt = run_agents(make_dataset(workspace, factories.sums(1)), agent).attempts.get()
    assert [call["result"] for call in attempt.tool_calls] == [
        "There is no tool named run_python.",
        "The arguments must be a JSON object.",
        "Give name and content as text.",
        "Wrote /output/a.txt.",
    ]


def test_a_bare_model_gets_input_files_with_the_prompt(workspace, models):
    files = [
        stored(workspace, "a.xlsx", workbook(("East", "=1+1"))),
        stored(workspace, "b.jpg", b"GIF89a"),
    ]
    models["right"] = "2"
    dataset = make_dataset(workspace, [TaskContent("Add up.", "2", input_files=files)])
    assert factories.evaluate(dataset).attempts.get().outcome == "passed"
    sent = json.dumps(models.requests[0].body)
    assert "East,=1+1" in sent
    assert "data:image/gif;base64,R0lGODlh" in sent


def test_skill_versions_are_compared_with_each_other_and_with_none(workspace, models):
    old, new = (make_skill_version(workspace, instructions=each) for each in ("Say 0.", "Say 1."))
    agent = make_agent(workspace, model="openai:obedient", instructions="Be brief.")
    agent.skills.add(new.skill, make_skill_version(workspace, "tone", "Smile.").skill)
    models["obedient"] = lambda request: str(int("Say 1." in str(request.body)))
    dataset = make_dataset(workspace, factories.sums(1))
    benchmark = factories.compare(
        dataset, "", skill_version_ids=[None, old.id, new.id], base_agent_id=agent.id
    )

    run = factories.finish(factories.make_run(benchmark))

    passed = {value["label"]: value["passed"] for value in run.summary["values"]}
    assert passed == {"no skill": 0, "refunds v1": 0, "refunds v2": 1}
    assert all(
        "Smile." in str(each.body) and "Be brief." in str(each.body) for each in models.requests
    )
    assert sum("Say" in str(each.body) for each in models.requests) == 2


def test_each_run_freezes_the_agent_as_it_then_is(workspace, models):
    agent = make_agent(workspace, model="openai:wrong")
    benchmark = factories.compare(make_dataset(workspace), "", agent_ids=[agent.id])
    before = factories.make_run(benchmark)
    agent.model = "openai:right"
    agent.save()
    runs = map(factories.finish, (before, factories.make_run(benchmark)))
    assert [run.summary["values"][0]["passed"] for run in runs] == [0, 3]


def test_recorded_answers_are_found_by_id_then_by_prompt(workspace, models):
    tasks = [
        TaskContent("a", "1", metadata={"task_id": 7}),
        TaskContent("b ", "2"),
        TaskContent("c", "3"),
    ]
    source = store_answers(workspace.id, "x.csv", by_key={"7": "1"}, by_prompt={"a": "", "b": "2"})
    dataset = make_dataset(workspace, tasks, [factories.NUMBER])
    agent = make_agent(workspace, kind="recorded", recorded=source.model_dump(mode="json"))
    attempts = run_agents(dataset, agent).attempts.order_by("task_number")
    assert [each.outcome for each in attempts] == ["passed", "passed", "agent_error"]
    assert (attempts[2].error, models.requests) == ("This task has no answer in x.csv.", [])
    with pytest.raises(ValidationError, match=r"“reply”, which Sums does not have.*: task_id"):
        run_agents(dataset, make_agent(workspace, kind="recorded", recorded={"column": "reply"}))


@pytest.mark.parametrize(
    ("body", "cause"),
    [("while True: pass", "1 s"), ("return 1 / 0", "ZeroDivisionError"), ("return 7", "7")],
)
def test_a_check_that_breaks_is_a_judge_error(workspace, models, body, cause):
    allow_python()
    dataset = make_dataset(workspace, factories.sums(1), [python(body, seconds=1)])
    attempt = factories.evaluate(dataset).attempts.get()
    assert attempt.outcome == "judge_error"
    assert cause in attempt.grades.get().reason


def test_expected_files_accept_only_criteria_that_can_open_them(workspace, models):
    task = TaskContent("Fill it in.", "Done", expected_files=[stored(workspace, "a.txt", b"a")])
    refusal = "“Fill it in.” has expected files, which the criterion “Polite” cannot open"
    dataset = make_dataset(workspace, [task])
    with pytest.raises(ValidationError, match=refusal):
        datasets.set_criteria(dataset=dataset, definitions=parse_definitions([factories.JUDGE]))
    with pytest.raises(ValidationError, match=refusal):
        datasets.add_task(dataset=make_dataset(workspace, criteria=[factories.JUDGE]), content=task)
    with pytest.raises(ValidationError, match="has expected files and no criterion"):
        factories.evaluate(dataset, judge_model="openai:judge")


def test_the_deployments_switches_hold(workspace, models):
    with pytest.raises(ValidationError, match="Python criteria are off"):
        make_dataset(workspace, criteria=[python("return True")])
    allow_python(task_engine="plain")
    with pytest.raises(ValidationError, match="Clerk uses tools"):
        run_agents(make_dataset(workspace), make_agent(workspace, tools=["python"]))


def test_the_form_starts_filled_in_and_keeps_the_baseline(workspace, models, pages):
    old, new = (make_skill_version(workspace) for _ in range(2))
    agent, dataset = make_agent(workspace), make_dataset(workspace)
    agent.skills.add(new.skill)
    url = f"/w/{workspace.slug}/evaluations/new/"
    filled = pages.get(url, {"skill": new.skill_id, "dataset": dataset.id}).context["form"]
    typed = {field.name: field.value() for field in filled if field.value() is not None}

    pages.post(url, typed | {"baseline": new.id})

    benchmark = Benchmark.objects.get()
    assert [spec.skills[0].version_id for spec in benchmark.specs] == [new.id, old.id]
    edited = pages.get(f"/w/{workspace.slug}/evaluations/{benchmark.id}/edit/").context["form"]
    assert (edited["baseline"].value(), edited["axis"].value()) == (str(new.id), "skill_version")


def test_the_form_grades_answers_that_a_dataset_holds(workspace, models, pages):
    dataset = make_dataset(workspace, [TaskContent("a", "1", metadata={"response": "1"})])
    typed = {"name": "N", "datasets": dataset.id, "axis": "recorded", "recorded_column": "response"}
    pages.post(
        f"/w/{workspace.slug}/evaluations/new/",
        typed | {"runs_per_task": 1, "concurrency": 1, "timeout": 9},
    )
    assert factories.finish(Benchmark.objects.get().runs.get()).attempts.get().outcome == "passed"
