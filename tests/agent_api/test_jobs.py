"""Evaluation jobs, with the worker's code run in this process."""

import json
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection

from apps.accounts.actors import actor_for
from apps.agent_api.judges import default_judge_model
from apps.agent_api.models import AgentDataset, EvaluationJob
from apps.agent_api.tasks import save_results_of_ended_jobs
from apps.core.text import ERASED
from apps.datasets.models import Dataset, Revision
from apps.overview.erasure import erase
from apps.runs.models import Grade, Run
from apps.runs.overruling import overrule
from apps.runs.services import stop_run
from tests.support import factories
from tests.support.model_server import Reply, add_up, verdict

ROWS = b"prompt,reference\n1 + 1?,2\n2 + 2?,4\n3 + 3?,6\n4 + 4?,8\n"
RETRY = {"X-Stainless-Retry-Count": "1"}
commits = pytest.mark.django_db(transaction=True)


class Jobs:
    def __init__(self, api, agent):
        self.client, self.agent, self.path = api.client, agent, f"/v1/agents/{agent.id}"

    def start(self, status=200, headers=None, file=ROWS, **fields):
        form = {"metrics[]": ["equivalence"], "judge_model": "openai:judge", **fields}
        if file:
            form["evalset_file"] = SimpleUploadedFile("Q3 #1.csv", file)
        reply = self.client.post(f"{self.path}/evaluate", form, headers=headers)
        assert reply.status_code == status, reply.content
        return reply.json()

    def upload(self, content, type="evaluation_set"):
        form = {"dataset_name": "set", "dataset_type": type}
        form["file"] = SimpleUploadedFile("upload", content)
        assert self.client.post(f"{self.path}/datasets/evaluate", form).status_code == 200

    def read(self, job):
        return self.client.get(f"{self.path}/evaluate/jobs/{job['id']}/metadata").json()

    def finish(self, job):
        factories.finish(Run.objects.get(id=job["run_id"]))
        return self.read(job)

    def rows(self, name):
        reply = self.client.get(f"{self.path}/datasets/evaluate/{name}")
        return [json.loads(line) for line in b"".join(reply.streaming_content).splitlines()]


@pytest.fixture
def jobs(api, workspace, models):
    return Jobs(api, factories.make_agent(workspace))


def results():
    return AgentDataset.objects.filter(type="evaluation_run_result")


@commits
def test_errors_are_left_out_of_the_score(jobs, models):
    models["right"] = lambda asked: (
        Reply("Too long.", 400) if "4" in asked.prompt else add_up(asked)
    )
    models["judge"] = lambda asked: (
        "No idea." if "3 + 3" in asked.prompt else verdict("1 + 1" in asked.prompt)
    )
    job = jobs.start()
    found = jobs.finish(job)
    assert found["status"] == "completed"
    assert found["dataset_name"] == f"Q3 _1_{job['id']}_results"
    assert found["metrics"] == {
        "equivalence_score": {"score": 0.5, "num_graded": 2, "num_judge_errors": 1}
    }
    assert list(found["job_metadata"].values()) == [4, 4, 3, 1]
    *graded, refused = jobs.rows(found["dataset_name"])
    assert [row["results"]["equivalence"]["score"] for row in graded] == [1, 0, None]
    assert "No idea." in graded[2]["results"]["equivalence"]["metadata"]["error"]
    assert (refused["status"], refused["response"]) == ("failed", "")
    assert "Too long." in refused["results"]["error"]


@commits
def test_a_job_that_fails_says_why_and_has_no_score(jobs):
    found = jobs.finish(jobs.start(llm_model_id="openai:missing"))
    assert found["status"] == "failed"
    assert "does not exist" in found["error"]
    assert found["metrics"]["equivalence_score"]["score"] is None


@commits
def test_workers_at_once_save_one_results_dataset(jobs, caplog):
    def tick(_):
        save_results_of_ended_jobs()
        connection.close()

    job = jobs.start()
    stop_run(run=Run.objects.get())
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(tick, range(4)))
    assert "could not be saved" not in caplog.text
    name = results().get().name
    assert [row["status"] for row in jobs.rows(name)] == ["not_run"] * 4

    jobs.client.delete(f"{jobs.path}/datasets/evaluate/{name}")
    assert jobs.read(job)["status"] == "cancelled"
    assert not results().exists()


def test_results_keep_every_row_in_order(jobs):
    prompts = [f"{number} + 1?" for number in range(401)]
    job = jobs.start(file="\n".join(["prompt,reference", *(f"{p},1" for p in prompts)]).encode())
    assert (jobs.read(job)["dataset_name"], jobs.read(job)["metrics"]) == ("", {})
    stop_run(run=Run.objects.get())
    assert [row["prompt"] for row in jobs.rows(jobs.read(job)["dataset_name"])] == prompts


def test_a_retry_finds_its_job_and_a_repeat_starts_another(jobs):
    first = jobs.start()
    assert jobs.start(headers=RETRY) == first
    assert (Run.objects.count(), Dataset.objects.count()) == (1, 1)
    assert jobs.start() != first
    jobs.start(headers=RETRY, notes="Its first try never arrived.")
    assert Run.objects.count() == 3


def test_jobs_that_ask_the_same_share_an_evaluation(jobs):
    jobs.upload(ROWS)
    for model in ("", "default", "openai:wrong"):
        jobs.start(file=None, evalset_name="set", llm_model_id=model)
    assert [run.number for run in Run.objects.order_by("created_at")] == [1, 2, 1]

    jobs.agent.instructions = "Be brief."
    jobs.agent.save()
    run = Run.objects.get(id=jobs.start(file=None, evalset_name="set")["run_id"])
    assert (run.number, run.specs[0].instructions) == (3, "Be brief.")


@pytest.mark.parametrize(
    ("fields", "status", "said"),
    [
        ({"metrics[]": []}, 422, "equivalence and groundedness"),
        ({"metrics[]": ["bleu"]}, 422, "equivalence and groundedness"),
        ({"file": None}, 422, "exactly one"),
        ({"evalset_name": "set"}, 422, "exactly one"),
        ({"file": None, "evalset_name": "set"}, 404, "no evaluate dataset"),
        ({"file": b"prompt\nHi\n"}, 422, "reference"),
        ({"override_configuration": '{"system_prompt": "x"}'}, 422, "not supported"),
        ({"llm_model_id": "nobody:model"}, 422, "needs a provider"),
        ({"judge_model": "gpt"}, 422, "provider:model"),
        ({"judge_model": "openai:" + "x" * 300}, 422, "at most 300"),
    ],
)
def test_a_refused_job_leaves_nothing(jobs, fields, status, said):
    assert said in jobs.start(status, **fields)["detail"]
    assert (Dataset.objects.count(), EvaluationJob.objects.count()) == (0, 0)


def test_the_judge_model_has_defaults(jobs, workspace):
    agent = jobs.agent
    assert default_judge_model(agent) == "openai:right"
    agent.model = ""
    assert default_judge_model(agent) == "openai:gpt-4o-mini"
    factories.make_benchmark(factories.make_dataset(workspace), judge_model="openai:judge")
    assert default_judge_model(agent) == "openai:judge"


def test_a_missing_model_is_explained(api, workspace):
    jobs = Jobs(api, factories.make_agent(workspace, model=""))
    assert "The agent has no model" in jobs.start(422)["detail"]
    jobs.upload(b"prompt,reference,response\na,b,c\n", "evaluation_set_prediction")
    asked = {"file": None, "evalset_name": "set", "judge_model": ""}
    assert "No model can judge" in jobs.start(422, **asked)["detail"]
    assert "no effect" in jobs.start(422, llm_model_id="openai:right", **asked)["detail"]


def test_required_names_are_stored_in_lower_case(jobs):
    jobs.upload(b"Prompt,Reference,Response,Topic\na,b,c,d\n", "evaluation_set_prediction")
    assert jobs.rows("set") == [{"prompt": "a", "reference": "b", "response": "c", "Topic": "d"}]


def test_deleting_an_agent_cancels_its_jobs(jobs):
    jobs.start()
    assert jobs.client.delete(jobs.path).status_code == 200
    save_results_of_ended_jobs()
    assert Run.objects.get().status == "STOPPED"
    assert not results().exists()


def test_a_job_is_found_only_under_its_own_agent(jobs, api, workspace):
    job, other = jobs.start(), Jobs(api, factories.make_agent(workspace, "Other"))
    assert other.read(job) == {"detail": "The agent has no such evaluation job."}


@pytest.mark.parametrize("count", [1, 5])
def test_listing_more_jobs_takes_no_more_queries(jobs, count, django_assert_max_num_queries):
    for _ in range(count):
        stop_run(run=Run.objects.get(id=jobs.start()["run_id"]))
    save_results_of_ended_jobs()
    with django_assert_max_num_queries(6):
        listed = jobs.client.get(f"{jobs.path}/evaluate/jobs").json()["evaluation_rounds"]
    assert len(listed) == count


def test_a_job_with_no_results_name_is_given_one(jobs, workspace):
    run = factories.make_run(factories.make_benchmark(factories.make_dataset(workspace)))
    job = {"id": jobs.agent.jobs.create(run=run, metrics=["equivalence"]).id}
    assert jobs.read(job)["status"] == "pending"
    assert jobs.client.get(f"{jobs.path}/evaluate/jobs").status_code == 200
    stop_run(run=run)
    assert jobs.read(job)["dataset_name"] == results().get().name != ""


@commits
def test_a_regraded_job_serves_no_stale_results(jobs, api, models):
    job = jobs.start()
    name = jobs.finish(job)["dataset_name"]
    models["judge"] = verdict(passed=False)
    api.write(f"/runs/{job['run_id']}/regrade")
    assert (jobs.read(job)["status"], jobs.read(job)["dataset_name"]) == ("processing", "")
    assert b"running again" in jobs.client.get(f"{jobs.path}/datasets/evaluate/{name}").content
    factories.finish(Run.objects.get(id=job["run_id"]))
    assert [row["results"]["equivalence"]["score"] for row in jobs.rows(name)] == [0] * 4
    assert jobs.read(job)["dataset_name"] == name


@commits
def test_an_overrule_reaches_the_jobs_results(jobs, owner):
    job = jobs.start()
    name, run = jobs.finish(job)["dataset_name"], Run.objects.get(id=job["run_id"])
    grade = Grade.objects.get(attempt__task_number=1)
    overrule(actor=actor_for(owner), run=run, grade_id=grade.id, passed=False, reason="Luck.")
    assert [row["results"]["equivalence"]["score"] for row in jobs.rows(name)] == [0, 1, 1, 1]


@commits
def test_erasure_reaches_the_copy_of_a_chat_in_a_jobs_results(jobs, workspace, models):
    models["judge"] = verdict()
    jobs.upload(ROWS)
    origin = {"sessionId": str(uuid4()), "traceId": uuid4().hex, "userIds": ["ada"]}
    Revision.objects.filter(golden="2").update(origin=origin)
    name = jobs.finish(jobs.start(file=None, evalset_name="set"))["dataset_name"]
    list(erase(workspace, "ada", blank_tasks=True))
    erased, kept, *_ = jobs.rows(name)
    assert (erased["prompt"], erased["response"], kept["prompt"]) == (ERASED, "", "2 + 2?")
