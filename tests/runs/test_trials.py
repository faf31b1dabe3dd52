from io import BytesIO

import pytest
from django.urls import reverse

from apps.accounts.services import set_switches
from apps.core import stored_files
from apps.datasets.content import TaskContent
from apps.datasets.services import add_task
from apps.grading.forms import EXAMPLE_CODE
from apps.runs import trials
from apps.traces.conversation import exchanges
from apps.traces.models import Source, Turn
from tests.support.factories import JUDGE, NUMBER, make_benchmark, make_dataset, make_run, sums
from tests.support.model_server import Reply, verdict

pytestmark = pytest.mark.usefixtures("models")
PYTHON = {"kind": "code_verifier", "code": EXAMPLE_CODE}


@pytest.fixture
def dataset(workspace):
    return make_dataset(workspace, sums(7))


def panel(dataset):
    return reverse("runs:try_on_dataset", args=[dataset.workspace.slug, dataset.id])


def test_five_expected_answers_are_graded_and_nothing_is_saved(pages, dataset):
    page = pages.post(panel(dataset), NUMBER | {"name": ""}).text
    assert "5 of 5 passed" in page
    assert page.count("The expected answer</summary>") == 5
    dataset.refresh_from_db()
    assert dataset.draft_criteria == []


def test_the_latest_stored_answer_comes_before_the_expected_one(pages, dataset):
    benchmark = make_benchmark(dataset)
    for tool in ("guess", "add"):
        attempts = make_run(benchmark).attempts.filter(revision__prompt="What is 0 + 1?")
        attempts.update(answer="One", tool_calls=[{"name": tool, "arguments": {}}])
    page = pages.post(panel(dataset), NUMBER | {"match": "tool_called", "tool": "add"}).text
    assert "1 of 5 passed" in page
    assert "The answer of openai:right in Comparison, run 2" in page


def test_a_sample_answer_comes_before_both(pages, dataset):
    page = pages.post(panel(dataset), NUMBER | {"sample_answer": "It is 2."}).text
    assert "1 of 5 passed" in page
    assert "Your sample answer" in page


def test_a_tasks_own_criterion_is_tried_on_it_alone(pages, dataset, workspace):
    task = dataset.revisions.latest("position")
    address = reverse("runs:try_on_task", args=[workspace.slug, task.task_id])
    page = pages.post(address, NUMBER).text
    assert "1 of 1 passed" in page
    assert task.prompt in page


def test_tasks_with_nothing_to_grade_are_passed_over(pages, workspace):
    dataset = make_dataset(workspace, [TaskContent("Say hello.", None)])
    assert "Type a sample answer" in pages.post(panel(dataset), NUMBER).text
    assert "has no expected" in pages.post(panel(dataset), NUMBER | {"sample_answer": "1"}).text
    add_task(dataset=dataset, content=TaskContent("One?", "1"))
    assert "1 of 1 passed" in pages.post(panel(dataset), NUMBER).text


def test_judges_work_at_once_and_leave_priced_traces(pages, dataset, models):
    models["gpt-4o-mini"] = Reply(verdict(False), delay=0.5)
    make_benchmark(dataset, judge_model="openai:gpt-4o-mini")
    assert 'value="openai:gpt-4o-mini"' in pages.get(panel(dataset)).text
    page = pages.post(panel(dataset), JUDGE | {"judge_model": "openai:gpt-4o-mini"})
    assert page.text.count("Curt.") == 5
    assert models.most_in_flight > 1
    assert page.text.count("$") == 6  # Each task's cost, and the total.
    turns = Turn.objects.filter(source=Source.JUDGE)
    assert [str(turn.session_id) in page.text for turn in turns] == [True] * 5


def test_a_wrongly_set_up_judge_is_a_message_and_its_calls_are_kept(pages, dataset):
    page = pages.post(panel(dataset), JUDGE | {"judge_model": "openai:nobody"})
    assert "The model nobody does not exist." in page.text
    assert Turn.objects.filter(source=Source.JUDGE).exists()


def test_a_slow_judge_is_given_up_on(pages, dataset, models, monkeypatch):
    monkeypatch.setattr(trials, "LONGEST_SECONDS", 0.2)
    models["judge"] = Reply(verdict(), delay=30)
    page = pages.post(panel(dataset), JUDGE | {"judge_model": "openai:judge"})
    assert "5 judge errors" in page.text


@pytest.mark.parametrize(
    ("form", "message"),
    [
        (JUDGE, "Name a judge model"),
        (JUDGE | {"judge_model": "nowhere:x"}, "needs a provider named"),
        (JUDGE | {"weight": "heavy"}, "Weight: Enter a number."),
        (PYTHON | {"code": "def check(:"}, "Code: Line 1"),
        (PYTHON, "Python criteria are off"),
    ],
)
def test_what_cannot_be_tried_says_why(pages, dataset, models, form, message):
    assert message in pages.post(panel(dataset), form).text
    assert models.requests == []


def test_the_editors_example_works_and_a_crash_shows_its_traceback(pages, dataset):
    set_switches(python_criteria_enabled=True)
    assert "5 of 5 passed" in pages.post(panel(dataset), PYTHON).text
    assert "Lacks: 1" in pages.post(panel(dataset), PYTHON | {"sample_answer": "2"}).text
    crash = PYTHON | {"code": "def check(answer, task):\n    return 1 / 0"}
    page = pages.post(panel(dataset), crash).text
    assert "<pre>Traceback" in page
    assert "ZeroDivisionError" in page


def test_expected_files_stand_in_for_output_files(pages, workspace):
    set_switches(python_criteria_enabled=True)
    file = stored_files.store(workspace.id, "total.txt", BytesIO(b"42"))
    task = TaskContent("Add up.", None, metadata={"total": "42"}, expected_files=[file])
    dataset = make_dataset(workspace, [task])
    code = (
        "def check(_, t):\n  return t.output_files['total.txt'].read_text() == t.metadata['total']"
    )
    assert "1 of 1 passed" in pages.post(panel(dataset), PYTHON | {"code": code}).text
    assert "use an agent judge or Python" in pages.post(panel(dataset), NUMBER).text


def test_an_agent_judge_can_be_tried(pages, dataset, models):
    form = JUDGE | {"kind": "agent_judge", "judge_model": "openai:judge"}
    assert "5 of 5 passed" in pages.post(panel(dataset), form).text
    assert "read_file" in str(models.requests[0].body["tools"])


@pytest.mark.parametrize("origin", [None, {"traceId": "1" * 32}])
def test_a_judges_trace_keeps_no_text_of_a_real_chat(pages, workspace, models, origin):
    models["judge"] = verdict()
    dataset = make_dataset(workspace, [TaskContent("I am Ada Quill.", "Hello.", origin=origin)])
    assert "1 of 1" in pages.post(panel(dataset), JUDGE | {"judge_model": "openai:judge"}).text
    (traced,) = exchanges(list(Turn.objects.filter(source=Source.JUDGE)))
    assert ("Ada Quill" in traced.question) == (origin is None)
