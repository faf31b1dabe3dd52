"""Schemathesis against a live server, with real ids put in so that requests get past 404."""

import json
import random
from collections import defaultdict

import schemathesis
from schemathesis.engine import events, from_schema

CHECKS = (
    *("not_a_server_error", "status_code_conformance", "content_type_conformance"),
    *("response_headers_conformance", "response_schema_conformance"),
)
# A row holds ids that go together. Each query is limited to the key's workspace, `w`.
ROWS = (
    "id AS workspace FROM accounts_workspace WHERE id = {w}",
    "id AS evaluation FROM benchmarks_benchmark WHERE workspace_id = {w} AND archived_at IS NULL",
    """d.id AS dataset, task_id AS task FROM datasets_dataset d JOIN datasets_revision
        ON dataset_id = d.id WHERE d.workspace_id = {w} AND archived_at IS NULL""",
    "id AS agent FROM agents_agent WHERE workspace_id = {w} AND archived_at IS NULL",
    "input_files->0->>'id' AS file FROM datasets_revision WHERE input_files <> '[]'",
    """s.id AS skill, v.id AS skillversion FROM agents_skill s
        JOIN agents_skillversion v ON skill_id = s.id WHERE s.workspace_id = {w}""",
    "session_id AS session, trace_id AS trace FROM traces_turn WHERE workspace_id = {w}",
    "id AS scorecard FROM feedback_scorecard",
    "id AS queue FROM feedback_queue WHERE workspace_id = {w} AND archived_at IS NULL",
    "id AS calibration, question_key AS questionkey FROM feedback_calibration",
    "id AS workflow FROM workflows_workflow WHERE workspace_id = {w} AND archived_at IS NULL",
    "id AS into FROM workflows_workflow WHERE workspace_id = {w} AND archived_at IS NULL",
    "id AS suggestion FROM workflows_suggestion",
    "id AS monitor, revision FROM monitors_monitor WHERE archived_at IS NULL",
    "id AS criterion FROM grading_librarycriterion",
    "id AS view FROM traces_savedview",
    "id AS operation FROM core_operation WHERE user_id IS NOT NULL",
)
# Where the path holds the word, this row comes last, and wins.
ROWS_BY_PATH = {
    "/runs": """a.run_id AS run, c.id AS cell, task_id AS task, g.id AS grade FROM runs_grade g
        JOIN runs_attempt a ON a.id = attempt_id JOIN datasets_revision r ON r.id = revision_id
        JOIN runs_cell c ON c.run_id = a.run_id AND c.number = cell_number""",
    "{agent_id}/": "agent_id AS agent, kind, name AS datasetname FROM agent_api_agentdataset "
    "WHERE type = 'evaluation_set'",
    "{job_id}": "agent_id AS agent, id AS job FROM agent_api_evaluationjob",
}
WORDS = {
    "model": ["sample:basic-clerk", "sample:hasty-clerk"],
    "judgemodel": ["sample:courtesy-judge"],
    "from": ["2025-01-01", "2026-02-03T04:05+06:00", "1971-01-01", "8999-12-31", ""],
    "to": ["8999-12-31", "2030-01-01T00:00Z", "1971-01-01", ""],
    "workspacescope": ['{"kind":"all"}'],
    "period": ["7d", "all"],
    "split": ["agent", "model", "workflow", "tag", "metadata.plan"],
    "filters": [
        json.dumps([{"field": field, "operator": operator, "value": value}])
        for field in ("cost", "errors", "agent", "workflow", "feedback", "monitor", "metadata.\0")
        for operator in ("eq", "ne", "gt")
        for value in (0, 10**30, 1e-300, True, "x:y", "\0")
    ],
}
ROWS_FILE = b'{"prompt": "Hi", "reference": "Hello", "guideline": "", "knowledge": []}\n'
SKILL_FILE = b"---\nname: refunds\ndescription: For refunds.\n---\nRefund within 30 days."
CRITERION = {"name": "Polite", "kind": "llm_judge", "instructions": "Be polite."}
MONITOR = {"name": "Live", "passMark": 0.5, "definitions": [CRITERION], "judgeModel": ""}
MONITOR["targets"] = [{"kind": "traces", "samplePercent": 1}]
ROWS_FORM = {"file": ROWS_FILE, "dataset_type": "evaluation_set"}
# Bodies that pass rules which no schema states, for generated fields to be laid over.
SOUND_BODIES = {
    "createAgent": {"name": "Agent", "model": ""},
    "createBenchmark": {"name": "Models", "datasetIds": [""], "models": [""], "judgeModel": ""},
    "startRunOfFile": {"name": "File", "uploadId": "", "models": [""]},
    "addQueueItems": {"runId": ""},
    "createItem": {"prompt": "Hi"},
    "overruleGrade": {"passed": False, "reason": "It is wrong."},
    "tieJudge": {"judge": "Correctness", "scorecardId": "", "questionKey": "", "judgeModel": ""},
    "createScorecard": {"name": "Card", "questions": [{"kind": "yes_no", "text": "Good?"}]},
    "updateMonitor": MONITOR | {"revision": 1},
    "createJob": {
        "metrics": ["equivalence"],
        "evalset_name": "set",
        "llm_model_id": "",
        "judge_model": "",
    },
    **dict.fromkeys(("createMonitor", "tryMonitor"), MONITOR),
    **{name: {"name": "Imported", "uploadId": ""} for name in ("importFile", "startImport")},
    **{name: {"traceId": "", "score": 1} for name in ("sendFeedback", "sendFeedbackToWorkspace")},
}


def noun(name):
    """`datasetIds`, `dataset_id` and `baseDatasetId` all ask for a dataset."""
    word = name.replace("_", "").lower().removesuffix("s").removesuffix("id")
    for prefix in ("baseline", "base", "input", "expected", "llm"):
        word = word.removeprefix(prefix)
    return word


class Fuzzer:
    def __init__(self, server, workspace_id, *, seed, examples, phases):
        self.server, self.workspace_id, self.random = server, workspace_id, random.Random(seed)
        self.faults, self.statuses = {}, defaultdict(set)
        self.requests = 0
        self.config = {
            "seed": seed,
            "headers": {"X-API-Key": server.key},
            "max-redirects": 0,
            "request-timeout": 120,
            "continue-on-failure": True,
            "suppress-health-check": ["all"],
            "cache": {"enabled": False},
            "checks": {"enabled": False} | {name: {"enabled": True} for name in CHECKS},
            "phases": {
                name: {"enabled": name in phases}
                for name in ("examples", "coverage", "fuzzing", "stateful")
            },
            "generation": {
                "max-examples": examples,
                "no-shrink": True,
                "database": "none",
                "with-security-parameters": False,
            },
        }

    def run(self, document, methods):
        config = schemathesis.Config.from_dict(self.config)
        url = f"{self.server.origin}{document}/openapi.json"
        schema = schemathesis.openapi.from_url(url, config=config).include(method=methods)
        self.rows = list(map(self._read, ROWS))
        self.rows_by_path = {word: self._read(query) for word, query in ROWS_BY_PATH.items()}

        @schemathesis.hook
        def before_call(context, case, kwargs):
            self._make_real(case)

        try:
            self._follow(from_schema(schema).execute())
        finally:
            schemathesis.hooks.unregister(before_call)

    def _follow(self, stream):
        for event in stream:
            if isinstance(event, events.ScenarioFinished):
                self._note(event.recorder)
            elif isinstance(event, events.NonFatalError):
                self.faults[event.label, "error"] = repr(event.value)
            elif isinstance(event, events.FatalError):
                raise event.exception

    def _read(self, query):
        chosen = query.format(w=f"'{self.workspace_id}'")
        return [
            row
            for (row,) in self.server.sql(f"SELECT to_json(r) FROM (SELECT {chosen} LIMIT 300) r")
        ]

    def _note(self, recorder):
        for case_id, interaction in recorder.interactions.items():
            self.requests += 1
            self.statuses[recorder.label].add(
                interaction.response and interaction.response.status_code
            )
            for check in recorder.checks.get(case_id, ()):
                if found := check.failure_info:
                    sent = f"{interaction.request.uri} {interaction.request.body!r}"
                    self.faults[recorder.label, check.name] = f"{found.failure}\n{sent[:1500]}"

    def _make_real(self, case):
        last = [rows for word, rows in self.rows_by_path.items() if word in case.operation.path]
        real = {noun(name): self.random.choice(words) for name, words in WORDS.items()}
        for rows in filter(None, [self.rows_by_path["/runs"], *self.rows, *last]):
            real |= self.random.choice(rows)
        if self.random.random() < 0.1:
            return
        if self.random.random() < 0.8:  # Generated ones are nearly always refused.
            case.headers.pop("Idempotency-Key", None)
            case.query = {k: v for k, v in (case.query or {}).items() if k != "cursor"}
        for name in case.path_parameters or ():
            case.path_parameters[name] = real.get(noun(name), 1)
        sound = SOUND_BODIES.get(case.operation.definition.raw["operationId"])
        if "multipart" in str(case.media_type):
            real["file"] = ROWS_FILE
            sound = sound or ROWS_FORM | {"dataset_name": f"rows {self.random.random()}"}
        if sound and isinstance(case.body, dict) and self.random.random() < 0.7:
            kept = {k: v for k, v in case.body.items() if self.random.random() < 0.3}
            case.body = case.body | sound if self.random.random() < 0.2 else sound | kept
        if isinstance(case.body, dict) and "uploadId" in case.body:  # An import uses one up.
            real["upload"] = self._upload(case.operation.path)
        case.query, case.body = (self._with(real, "", each) for each in (case.query, case.body))

    def _upload(self, path):
        name, content = ("SKILL.md", SKILL_FILE) if "skills" in path else ("a.jsonl", ROWS_FILE)
        url = f"{self.server.origin}/api/v1/manage/uploads?name={name}"
        return self.server.http.post(url, content, headers=self.config["headers"]).json()["id"]

    def _with(self, real, name, value):
        if isinstance(value, dict):
            return {key: self._with(real, key, each) for key, each in value.items()}
        if isinstance(value, list):
            return [self._with(real, name, each) for each in value]
        is_replaced = (
            name not in ("kind", "dataset_name")
            and value is not None
            and self.random.random() < 0.9
        )
        return real.get(noun(name), value) if is_replaced else value
