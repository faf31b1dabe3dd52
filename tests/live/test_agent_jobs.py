"""Evaluation jobs: the real `contextual-client`, with strict validation, and a real worker."""

import httpx
import pytest
from contextual import ContextualAI, UnprocessableEntityError

from tests.live.test_agent_api import rows_of
from tests.support.live import wait_for
from tests.support.model_server import Reply, verdict

ROWS = b"prompt,reference,knowledge\n1 + 1?,2,\"['One and one make two.']\"\n2 + 2?,5,\n"
JUDGE = {"extra_body": {"judge_model": "openai:judge"}}


class LosesFirstReply(httpx.HTTPTransport):
    lost = False

    def handle_request(self, request):
        reply = super().handle_request(request)
        if not self.lost:
            self.lost = True
            reply.close()
            raise httpx.ReadError("The reply was lost.")
        return reply


@pytest.fixture
def client(live, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "*")
    with ContextualAI(
        api_key=live.key, base_url=f"{live.origin}/v1", _strict_response_validation=True
    ) as made:
        yield made


@pytest.fixture
def agent(client):
    made = client.agents.create(name="Analyst", system_prompt="Be brief.").id
    client.agents.update(made, llm_model_id="openai:right")
    return made


def ended(client, agent, job):
    def read():
        found = client.agents.evaluate.jobs.metadata(job.id, agent_id=agent)
        return found.status not in ("pending", "processing") and found

    return wait_for(read, every=0.2)


def test_a_file_is_answered_judged_and_leaves_results(client, agent, models, live, tmp_path):
    models["judge"] = lambda asked: verdict(
        "1 + 1" in asked.prompt or "every factual claim" in str(asked.body)
    )
    (file := tmp_path / "sums.csv").write_bytes(ROWS)
    job = client.agents.evaluate.create(
        agent, metrics=["equivalence", "groundedness"], evalset_file=file, notes="First", **JUDGE
    )
    found = ended(client, agent, job)
    assert (found.status, found.dataset_name) == ("completed", f"sums_{job.id}_results")
    scores = {name: each["score"] for name, each in found.metrics.items()}
    assert scores == {"equivalence_score": 0.5, "groundedness_score": 1}
    assert found.job_metadata.num_successful_predictions == 2
    assert "Be brief." in str(models.asked("right")[0].body)

    sets = client.agents.datasets.evaluate
    assert sets.metadata(found.dataset_name, agent_id=agent).type == "evaluation_run_result"
    first, second = rows_of(sets, found.dataset_name, agent)
    passed = {"score": 1, "metadata": {"reason": "As asked."}}
    assert first == {
        "prompt": "1 + 1?",
        "reference": "2",
        "response": "2",
        "guideline": "",
        "knowledge": ["One and one make two."],
        "status": "completed",
        "results": {"equivalence": passed, "groundedness": passed},
    }
    assert (second["knowledge"], second["results"]["equivalence"]["score"]) == ([], 0)
    (listed,) = client.agents.evaluate.jobs.list(agent).evaluation_rounds
    assert (listed.id, listed.notes, listed.user_email) == (job.id, "First", "owner@example.com")
    assert (listed.results_dataset_name, listed.summary_results) == (
        found.dataset_name,
        found.metrics,
    )
    assert live.sql("SELECT status FROM runs_run WHERE id = %s", job.run_id) == [("COMPLETED",)]


def test_predictions_are_graded_without_calling_the_agent(client, agent, models):
    sets = client.agents.datasets.evaluate
    file = b"Prompt,Reference,Response\nCapital of Peru?,Lima,It is Lima.\n"
    sets.create(agent, dataset_name="old", dataset_type="evaluation_set_prediction", file=file)
    job = client.agents.evaluate.create(agent, metrics=["equivalence"], evalset_name="old", **JUDGE)
    # Nobody reads the job, so the worker must save its results.
    name = f"old_{job.id}_results"
    wait_for(lambda: sets.list(agent, dataset_name=name).total_count, every=0.2)
    assert rows_of(sets, name, agent)[0]["response"] == "It is Lima."
    (asked,) = models.requests
    assert (asked.model, "It is Lima." in asked.prompt) == ("judge", True)


def test_another_model_answers_and_the_agents_own_judges(client, agent, models):
    models["right"] = verdict(False)
    job = client.agents.evaluate.create(
        agent, metrics=["equivalence"], evalset_file=ROWS, llm_model_id="openai:wrong"
    )
    assert ended(client, agent, job).metrics["equivalence_score"]["score"] == 0
    assert ["Be brief." in str(each.body) for each in models.asked("wrong")] == [True, True]


def test_a_retried_job_starts_once_and_can_be_cancelled(client, agent, models):
    models["right"] = Reply("2", delay=60)
    with httpx.Client(transport=LosesFirstReply()) as http:
        job = client.with_options(http_client=http).agents.evaluate.create(
            agent, metrics=["equivalence"], evalset_file=ROWS
        )
    jobs = client.agents.evaluate.jobs
    assert [each.id for each in jobs.list(agent).evaluation_rounds] == [job.id]
    wait_for(lambda: models.in_flight)
    assert jobs.metadata(job.id, agent_id=agent).dataset_name == ""
    jobs.cancel(job.id, agent_id=agent)
    assert ended(client, agent, job).status == "cancelled"
    jobs.cancel(job.id, agent_id=agent)


def test_an_override_is_refused(client, agent):
    with pytest.raises(UnprocessableEntityError, match="override_configuration is not supported"):
        client.agents.evaluate.create(
            agent, metrics=["equivalence"], evalset_file=ROWS, override_configuration='{"a": 1}'
        )
