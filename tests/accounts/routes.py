"""Every route of the site, with an address that names real objects."""

import re
from dataclasses import dataclass
from io import BytesIO

from django.urls import URLResolver, get_resolver

from apps.accounts import invitations
from apps.accounts.access import rule_of
from apps.accounts.actors import actor_for
from apps.accounts.models import ApiKey, Invitation
from apps.agent_api.services import Rows, create
from apps.agents.models import Provider
from apps.core import stored_files
from apps.core.uploads import store_upload
from apps.engine.services import try_model
from apps.feedback.models import Calibration, Feedback, Queue
from apps.grading.definitions import parse_definition
from apps.monitors.models import Monitor
from apps.traces.intake import start_import
from apps.traces.models import SavedView, Turn
from apps.workflows.models import Suggestion, Workflow
from evals_site.api import agents_api, evals_api, feedback_api, manage_api
from tests.support import factories
from tests.support.otlp import Sender, chat

PARAMETER = re.compile(r"<(?:\w+:)?(\w+)>|\{(?:\w+:)?(\w+)\}")
APIS = {
    "/api/v1/evals": evals_api,
    "/api/v1/manage": manage_api,
    "/api/v1": feedback_api,
    "/v1": agents_api,
}
PRIVATE = "Words of a private chat"


@dataclass(frozen=True)
class Route:
    pattern: str
    rule: object = None
    method: str = ""

    def url(self, ids):
        return PARAMETER.sub(lambda match: str(ids[match[1] or match[2]]), self.pattern)

    def names(self, *parameters):
        return any(each in self.pattern for each in parameters or ["_id"])

    def __str__(self):
        return f"{self.method} {self.pattern}".strip()


def page_routes(patterns=None, prefix="/"):
    for each in get_resolver().url_patterns if patterns is None else patterns:
        path = prefix + str(each.pattern)
        if not isinstance(each, URLResolver):
            yield Route(path, rule_of(each.callback))
        elif path.rstrip("/") not in APIS:
            yield from page_routes(each.url_patterns, path)


def api_routes():
    """A route's rule is its `KeyAuth`, or None if it has none."""
    for prefix, api in APIS.items():
        for router in api._get_bound_routers():
            for path, view in router.path_operations.items():
                for operation in view.operations:
                    for method in operation.methods:
                        yield Route(
                            prefix + path, next(iter(operation.auth_callbacks), None), method
                        )


def fill(workspace):
    """One of everything, by the names that routes give their parameters."""
    organization = workspace.organization
    owner = organization.memberships.earliest("id")
    provider = Provider.objects.create(
        organization=organization, name="local", kind="compatible", base_url="http://127.0.0.1:9"
    )
    dataset = factories.make_dataset(workspace, criteria=[factories.NUMBER])
    run = factories.make_run(factories.make_benchmark(dataset))
    try_model(workspace=workspace, name="openai:right")
    Sender(factories.make_key(owner, workspace))(*chat(PRIVATE, session="s", user_id="customer-1"))
    turn = Turn.objects.within(workspace).get(source="real")
    content = b"prompt,expected\nHi,Hello\n"
    upload, spans = (
        store_upload(
            workspace_id=workspace.id, name="a.csv", stream=BytesIO(content), size=len(content)
        )
        for _ in range(2)
    )
    role = organization.roles.create(name="Unused", kind="custom")
    reviewer = organization.roles.get(kind="reviewer")
    invitations.invite(
        actor=actor_for(owner), email="new@example.com", role=reviewer, workspaces=[]
    )
    agent = factories.make_agent(workspace, "Support")
    skill_version = factories.make_skill_version(workspace)
    shared = organization.library_criteria.create(name="Polite", definition=factories.JUDGE)
    rows = Rows("evaluation_set", BytesIO(b"prompt,reference\nHi,Hello\n"), is_retry=False)
    create(actor=actor_for(owner), agent=agent, kind="evaluate", name="set", rows=rows)
    scorecard = factories.make_scorecard(workspace)
    queue = Queue.objects.create(workspace=workspace, name="Daily", scorecard=scorecard)
    rating = factories.make_rating(workspace, scorecard, owner.user, {"good": True}, turn=turn)
    calibration = Calibration.objects.create(
        workspace=workspace,
        scorecard=scorecard,
        question_key="good",
        definition=factories.JUDGE,
        model="openai:judge",
        fingerprint=parse_definition(factories.JUDGE).fingerprint("openai:judge"),
    )
    feedback = Feedback.objects.create(
        workspace=workspace,
        about="turn",
        turn=turn,
        trace_id=turn.trace_id,
        user_id="customer-1",
        comment=PRIVATE,
    )
    monitor = Monitor.objects.create(
        workspace=workspace,
        name="Live",
        pass_mark=0.5,
        definitions=[factories.JUDGE],
        judge_model="openai:judge",
    )
    monitor.targets.create(kind="traces", sample_percent=100)
    grades = [{"name": "Polite", "weight": 1, "score": 0, "passed": False, "reason": PRIVATE}]
    about = {"turn": turn, "session_id": turn.session_id, "at": turn.started_at}
    monitor.results.create(**about, state="failed", score=0, grades=grades)
    suggestion = Suggestion.objects.create(
        workspace=workspace, name="Greetings", session_ids=[turn.session_id], size=1
    )
    return {
        "monitor_id": monitor.id,
        "workflow_id": Workflow.objects.create(workspace=workspace, name="Refunds").id,
        "suggestion_id": suggestion.id,
        "scorecard_id": scorecard.id,
        "queue_id": queue.id,
        "rating_id": rating.id,
        "calibration_id": calibration.id,
        "feedback_id": feedback.id,
        "agent_id": agent.id,
        "skill_id": skill_version.skill_id,
        "skill_version_id": skill_version.id,
        "criterion_id": shared.id,
        "job_id": agent.jobs.create(run=run, metrics=["equivalence"]).id,
        "kind": "evaluate",
        "dataset_name": "set",
        "file_id": stored_files.store(workspace.id, "a.html", BytesIO(b"<p>"))["id"],
        "workspace": workspace.slug,
        **dict.fromkeys(("token", "uidb36", "key"), "unknown"),
        "number": 1,
        "cell": 0,
        "grade": 1,
        "provider_id": provider.id,
        "price_id": organization.prices.create(model="own", input=1, output=1).id,
        "role_id": role.id,
        "member_id": factories.make_member(workspace, "admin").id,
        "invitation_id": Invitation.objects.get(role=reviewer).id,
        "key_id": ApiKey.objects.filter(workspace=workspace).latest("id").id,
        "upload_id": upload.id,
        "operation_id": start_import(workspace=workspace, user=owner.user, upload=spans).id,
        "dataset_id": dataset.id,
        "task_id": dataset.revisions.earliest("id").task_id,
        "evaluation_id": run.benchmark_id,
        "run_id": run.id,
        "session_id": turn.session_id,
        "trace_id": turn.trace_id,
        "view_id": SavedView.objects.create(workspace=workspace, name="Errors").id,
    }
