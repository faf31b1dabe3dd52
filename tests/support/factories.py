from django.test import Client
from django.utils import timezone

from apps.accounts import keys, services
from apps.accounts.actors import actor_for
from apps.accounts.models import KEY_CAPABILITIES, User
from apps.agents.models import Agent, Skill
from apps.benchmarks.axes import Choices
from apps.benchmarks.models import Benchmark
from apps.benchmarks.services import Design, save_benchmark
from apps.core.models import Operation
from apps.core.operations import perform
from apps.datasets import services as datasets
from apps.datasets import tasks as dataset_tasks  # noqa: F401
from apps.datasets.content import TaskContent
from apps.engine import loop
from apps.feedback import tasks as feedback_tasks  # noqa: F401
from apps.feedback.models import Rating, Scorecard
from apps.feedback.questions import Question, weighted_score
from apps.grading.definitions import parse_definitions
from apps.monitors import tasks as monitor_tasks  # noqa: F401
from apps.overview import tasks as overview_tasks  # noqa: F401 (registers operations)
from apps.runs.execution.worker import work_on
from apps.runs.services import RunOptions, start_run
from apps.traces import tasks as trace_tasks  # noqa: F401
from apps.traces.finishing import announce_finished
from apps.traces.models import Unfinished
from apps.workflows import tasks as workflow_tasks  # noqa: F401

PASSWORD = "a long test password"
JUDGE = {"name": "Polite", "kind": "llm_judge", "instructions": "Be polite.", "output": "pass_fail"}
NUMBER = {"name": "Right number", "kind": "exact_match", "match": "number"}
GOOD = {"key": "good", "kind": "yes_no", "text": "Is it good?"}


def make_organization(email, name="Example Co"):
    return services.ensure_owner(email=email, password=PASSWORD, organization_name=name)[1]


def make_key(membership, workspace, capabilities=KEY_CAPABILITIES, **options):
    spec = keys.KeySpec("Test", list(capabilities), **options)
    return keys.create_key(actor=actor_for(membership), workspace=workspace, spec=spec)


def make_member(workspace, kind="member", *, granted=True, email=None):
    """`granted` gives the whole role Evals access, or takes it away."""
    role, _ = workspace.organization.roles.get_or_create(kind=kind, defaults={"name": "Auditor"})
    role.capabilities = sorted({*role.capabilities} - {"evals:read"}) + ["evals:read"] * granted
    role.save()
    user = User(email=email or f"{kind}-{User.objects.count()}@example.com")
    user.set_password(PASSWORD)
    user.save()
    member = workspace.organization.memberships.create(user=user, role=role)
    member.workspaces.add(workspace)
    return member


def signed_in(member, **options):
    client = Client(**options)
    client.force_login(member.user)
    return client


def sums(count):
    return [TaskContent(f"What is {n} + 1?", str(n + 1)) for n in range(count)]


def make_dataset(workspace, tasks=None, criteria=(), name="Sums"):
    dataset = datasets.create_dataset(workspace=workspace, owner=None, name=name)
    for task in tasks or sums(3):
        datasets.add_task(dataset=dataset, content=task)
    datasets.set_criteria(dataset=dataset, definitions=parse_definitions(criteria))
    datasets.save_version(dataset=dataset, author=None)
    return dataset


def make_agent(workspace, name="Clerk", model="openai:right", instructions="", **setup):
    return Agent.objects.create(
        workspace=workspace, name=name, model=model, instructions=instructions, setup=setup
    )


def make_skill_version(workspace, name="refunds", instructions="Refund within 30 days.", files=()):
    skill, _ = Skill.objects.get_or_create(workspace=workspace, name=name)
    skill.latest_version += 1
    skill.save()
    return skill.versions.create(
        number=skill.latest_version, instructions=instructions, files=list(files)
    )


def compare(dataset, judge_model="openai:judge", **choices):
    design = Design("Comparison", [dataset.id], Choices(**choices), judge_model)
    return save_benchmark(benchmark=Benchmark(workspace=dataset.workspace), design=design)


def make_benchmark(dataset, *models, instructions="", **design):
    names = [name if ":" in name else f"openai:{name}" for name in models or ["right"]]
    return save_benchmark(
        benchmark=Benchmark(workspace=dataset.workspace),
        design=Design(
            "Comparison", [dataset.id], Choices(models=names, instructions=instructions), **design
        ),
    )


def make_run(benchmark, **options):
    return start_run(benchmark=benchmark, started_by=None, options=RunOptions(**options))


def begin_work(run):
    """The worker's own code, in this process. It needs a test that commits."""
    return loop.submit(work_on(run.id))


def finish(run):
    begin_work(run).result(timeout=60)
    run.refresh_from_db()
    return run


def evaluate(dataset, *models, judge_model="", **options):
    return finish(make_run(make_benchmark(dataset, *models, judge_model=judge_model), **options))


def finish_operations():
    """Does the queued long work in this process, and returns the latest."""
    for queued in Operation.objects.filter(finished_at=None):
        perform(queued.id)
    return Operation.objects.latest("created_at")


def finish_turns():
    """As if every turn had been quiet for long enough."""
    Unfinished.objects.update(due_at=timezone.now().replace(year=2000))
    announce_finished()


def make_scorecard(workspace, *questions, name="Answers"):
    scorecard = Scorecard.objects.create(
        organization=workspace.organization, workspace=workspace, name=name, latest_version=1
    )
    stored = [Question(**each).model_dump() for each in questions or [GOOD]]
    scorecard.versions.create(number=1, stored_questions=stored)
    return scorecard


def make_rating(workspace, scorecard, reviewer, answers, **fields):
    """A submitted one. Give it a `turn` or an `attempt`."""
    now = timezone.now()
    return Rating.objects.create(
        workspace=workspace,
        scorecard=scorecard,
        version=scorecard.latest,
        reviewer=reviewer,
        answers=answers,
        score=weighted_score(scorecard.latest.questions, answers),
        **{"state": "submitted", "submitted_at": now, "answered_at": now} | fields,
    )
