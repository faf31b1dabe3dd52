import json


def test_a_skill_folder_and_agents_are_sent_by_the_client(live, tmp_path):
    folder = tmp_path / "client-refunds"
    folder.mkdir()
    (folder / "SKILL.md").write_text("Refund within 30 days.")
    skill = live.evals("skills", "upload", str(folder))
    assert (skill["name"], skill["changed"]) == ("client-refunds", True)
    assert not live.evals("skills", "upload", str(folder))["changed"]
    (version,) = live.evals("skills", "get", skill["id"])["versions"]
    assert version["id"] == skill["versions"][0]["id"]
    assert skill["id"] in [each["id"] for each in live.evals("skills", "list")]

    clerk = {"name": "Clerk", "model": "openai:right", "skillIds": [skill["id"]]}
    agent = live.evals("agents", "create", "--file", "-", stdin=json.dumps(clerk))
    assert live.evals("agents", "get", agent["id"])["skillIds"] == [skill["id"]]

    (tmp_path / "answers.csv").write_text("id,response\n1,42\n")
    file = tmp_path / "agent.json"
    file.write_text(json.dumps({"name": "Last week", "recorded": {"file": "answers.csv"}}))
    recorded = live.evals("agents", "create", "--file", str(file))
    assert recorded["recorded"]["fileName"] == "answers.csv"
    assert recorded["id"] in [each["id"] for each in live.evals("agents", "list")]
