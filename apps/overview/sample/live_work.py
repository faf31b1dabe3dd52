"""The sample's monitor and workflows. The chats come filed, so that no model is downloaded."""

from decimal import Decimal
from uuid import UUID

from apps.accounts.models import Workspace
from apps.datasets.models import Dataset
from apps.grading.definitions import Definition
from apps.monitors.models import Monitor, Target
from apps.traces.conditions import NO_WORKFLOW
from apps.traces.conversation import exchanges
from apps.traces.models import UNCLASSIFIED, Label, Source, Turn
from apps.workflows.models import Decision, Suggestion, Workflow

# By a word of the help article that answers it.
TOPICS = {
    "Delivery": ("Deliveries", "Where a parcel is, and when it will come."),
    "password": ("Signing in", "Forgotten passwords and locked accounts."),
    "declined": ("Payments", "Cards, bank transfers and double charges."),
    "dishwasher": ("Product care", "How to clean and look after the goods."),
}


def add_monitor(workspace: Workspace, criterion: Definition, judge_model: str) -> None:
    monitor = Monitor.objects.create(
        workspace=workspace,
        name="Courtesy in live chats",
        pass_mark=0.5,
        definitions=[criterion.as_json()],
        judge_model=judge_model,
        daily_cap=Decimal(2),
    )
    monitor.targets.create(kind=Target.Kind.TRACES, sample_percent=90)


def add_workflows(workspace: Workspace) -> None:
    """Questions about gifts are left unclassified, and make a suggestion."""
    refunds = Workflow.objects.create(
        workspace=workspace,
        name="Refunds",
        description="What a customer gets back for broken or unwanted goods.",
        skills=["refunds"],
    )
    Dataset.objects.within(workspace).get(name="Refund requests").workflows.add(refunds)
    topics = {
        word: Workflow.objects.create(workspace=workspace, name=name, description=description)
        for word, (name, description) in TOPICS.items()
    }
    turns = Turn.objects.within(workspace).filter(source=Source.REAL).order_by("started_at")
    chats = {turn.session_id: dict[Workflow, None]() for turn in turns}
    about_gifts = dict[UUID, None]()
    for each in exchanges(list(turns)):
        if "gift" in each.question:
            about_gifts[each.turn.session_id] = None
        found = [refunds] if each.turn.skill else [topics[w] for w in topics if w in each.answer]
        chats[each.turn.session_id] |= dict.fromkeys(found)
    labels, decisions = [], []
    for session_id, filed in chats.items():
        on = {"workspace": workspace, "session_id": session_id}
        marks = [(each.id, each.name, "rule" if each is refunds else "person") for each in filed]
        for ref, name, value in marks or [(UNCLASSIFIED, NO_WORKFLOW, "")]:
            labels.append(Label(**on, kind=Label.Kind.WORKFLOW, ref=ref, name=name, value=value))
        decisions += [Decision(**on, workflow=e, belongs=True) for e in filed if e is not refunds]
    Label.objects.bulk_create(labels)
    Decision.objects.bulk_create(decisions)
    unfiled = [session_id for session_id in about_gifts if not chats[session_id]]
    Suggestion.objects.create(
        workspace=workspace,
        name="Gifts",
        description="Wrapping, notes and vouchers.",
        session_ids=unfiled,
        size=len(unfiled),
    )
