"""The real `contextual-client`, with strict validation, against the real server."""

import json

import pytest
from contextual import (
    AuthenticationError,
    ConflictError,
    ContextualAI,
    NotFoundError,
    UnprocessableEntityError,
)

from tests.support.public_data import public_file

ROWS = b"prompt,reference\nWhat is 1 + 1?,2\n"


@pytest.fixture
def client(live, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "*")
    with ContextualAI(
        api_key=live.key, base_url=f"{live.origin}/v1", _strict_response_validation=True
    ) as made:
        yield made


@pytest.fixture
def agent(client):
    return client.agents.create(name="Analyst").id


def rows_of(datasets, name, agent, **options):
    return [
        json.loads(line)
        for line in datasets.retrieve(name, agent_id=agent, **options).read().splitlines()
    ]


def test_agents_are_created_listed_changed_and_deleted(client):
    configs = {"generate_response_config": {"temperature": 0.5, "seed": 1}}
    ids = [
        client.agents.create(name=f"Agent {n}", system_prompt="Be brief.", agent_configs=configs).id
        for n in range(3)
    ]
    assert set(ids) <= {each.id for each in client.agents.list(limit=2)}
    client.agents.update(
        ids[0], llm_model_id="openai:right", agent_configs={"generate_response_config": {"seed": 2}}
    )
    found = client.agents.metadata(ids[0])
    assert (found.name, found.system_prompt, found.llm_model_id) == (
        "Agent 0",
        "Be brief.",
        "openai:right",
    )
    assert (
        found.agent_configs.generate_response_config.temperature,
        found.agent_configs.generate_response_config.seed,
    ) == (0.5, 2)
    client.agents.update(ids[0], llm_model_id="default")
    assert client.agents.metadata(ids[0]).llm_model_id is None
    client.agents.delete(ids[0])
    with pytest.raises(NotFoundError):
        client.agents.metadata(ids[0])
    with pytest.raises(AuthenticationError):
        client.with_options(api_key="tsk_no_such").agents.list()


@pytest.mark.parametrize(
    ("name", "count"),
    [("annotation_train.csv", 201), ("fin_train.jsonl", 49), ("fin_train_json_array.jsonl", 14)],
)
def test_a_tuning_set_is_created_appended_to_and_deleted(client, agent, name, count):
    tune, file = client.agents.datasets.tune, public_file(f"contextual/{name}")
    first = tune.create(agent, dataset_name="Q3 filings", dataset_type="tuning_set", file=file)
    second = tune.update(
        "Q3 filings", agent_id=agent, dataset_type="tuning_set", file=file.read_bytes()
    )
    listed = tune.list(agent, dataset_name="Q3 filings").dataset_summaries
    assert [(each.version, each.num_samples) for each in listed] == [
        (first.version, count),
        (second.version, 2 * count),
    ]
    assert tune.metadata("Q3 filings", agent_id=agent).status == "validated"
    assert tune.metadata("Q3 filings", agent_id=agent, version=first.version).num_samples == count
    rows = rows_of(tune, "Q3 filings", agent, version=first.version, batch_size=7)
    assert rows_of(tune, "Q3 filings", agent) == rows * 2
    assert all(
        set(row) == {"prompt", "reference", "guideline", "knowledge"}
        and type(row["knowledge"]) is list
        for row in rows
    )
    assert client.agents.datasets.evaluate.list(agent).total_count == 0
    tune.delete("Q3 filings", agent_id=agent)
    with pytest.raises(NotFoundError):
        tune.metadata("Q3 filings", agent_id=agent)


def test_bad_rows_are_named_and_nothing_is_kept(client, agent):
    tune = client.agents.datasets.tune
    with pytest.raises(UnprocessableEntityError) as refusal:
        tune.create(
            agent,
            dataset_name="a",
            dataset_type="tuning_set",
            file=public_file("contextual/annotations_full.csv"),
        )
    lines = refusal.value.body["detail"].splitlines()
    assert [line.split()[1] for line in lines] == ["288", "289", "290", "291", "294"]
    assert all("knowledge" in line for line in lines)
    assert tune.list(agent).total_count == 0


@pytest.mark.parametrize(
    ("type", "extra"),
    [
        ("tuning_set", {"guideline": "", "knowledge": []}),
        ("evaluation_set", {}),
        ("evaluation_set_prediction", {"response": "2"}),
        ("evaluation_run_result", {"response": "2", "results": {"equivalence": {"score": 1.0}}}),
    ],
)
def test_each_type_is_checked_at_creation_and_on_append(client, agent, type, extra):
    sets, row = (
        client.agents.datasets.evaluate,
        {"prompt": "What is 1 + 1?", "reference": "2"} | extra,
    )
    good = json.dumps(row).encode()
    sets.create(agent, dataset_name="set", dataset_type=type, file=good)
    for name in row.keys() - {"results"}:
        for bad in (row | {name: 2}, {key: row[key] for key in row if key != name}):
            content = good + b"\n" + json.dumps(bad).encode()
            with pytest.raises(UnprocessableEntityError, match=f"Row 2, column “{name}”"):
                sets.update("set", agent_id=agent, dataset_type=type, file=content)
            with pytest.raises(UnprocessableEntityError):
                sets.create(agent, dataset_name="other", dataset_type=type, file=content)
    assert rows_of(sets, "set", agent) == [row]


def test_names_types_and_retries_are_guarded(client, agent):
    sets, given = client.agents.datasets.evaluate, {"dataset_type": "evaluation_set", "file": ROWS}
    sets.create(agent, dataset_name="set", **given)
    with pytest.raises(ConflictError):
        sets.create(agent, dataset_name="set", **given)
    with pytest.raises(UnprocessableEntityError):
        sets.create(agent, dataset_name="a/b", **given)
    with pytest.raises(UnprocessableEntityError, match="created as"):
        sets.update("set", agent_id=agent, **given | {"dataset_type": "tuning_set"})
    for count in "01":
        sets.update(
            "set", agent_id=agent, extra_headers={"x-stainless-retry-count": count}, **given
        )
    assert sets.metadata("set", agent_id=agent).num_samples == 2


def test_a_set_is_an_ordinary_dataset_that_runs_with_its_knowledge(client, agent, live, models):
    tune = client.agents.datasets.tune
    file = b"prompt,reference,guideline,knowledge\nWhat is 1 + 1?,2,Be brief.,\"['A passage']\"\n"
    tune.create(agent, dataset_name="runnable", dataset_type="tuning_set", file=file)
    dataset = tune.metadata("runnable", agent_id=agent).dataset_id
    benchmark = live.evals(
        "benchmark", "create", "--name", "Tuning", "--dataset", dataset, "--model", "openai:right"
    )
    run = live.evals("runs", "start", benchmark["id"], "--wait")
    assert (
        models.requests[0].body["messages"][0]["content"]
        == "Guideline:\nBe brief.\n\nKnowledge:\nA passage"
    )
    client.agents.delete(agent)
    assert [each["outcome"] for each in live.evals("runs", "tasks", run["id"])] == ["passed"]
