"""Turns a monitor file into rows, or says what is wrong with it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from uuid import UUID

from django.core.exceptions import ValidationError
from django.forms import EmailField
from django.http import Http404

from apps.accounts.actors import Actor
from apps.accounts.models import Feature, Workspace
from apps.agents.connections import check_new_address
from apps.agents.models import Agent, Skill
from apps.agents.prices import PriceBook
from apps.agents.providers import find_model, providers_of
from apps.benchmarks.selectors import usual_judge_model
from apps.core.secrets import encrypt
from apps.engine.spending.budgets import this_month
from apps.engine.spending.worst_case import rates_of, unpriced
from apps.grading import library
from apps.grading.definitions import (
    AgentJudge,
    CodeVerifier,
    Definition,
    ExactMatch,
    Judge,
    as_stored,
)
from apps.grading.models import LibraryCriterion
from apps.grading.switches import check_may_save
from apps.monitors.criteria import criteria_of
from apps.monitors.models import Binding, Monitor, Target
from apps.monitors.schemas import MonitorFile, TargetIn
from apps.monitors.selectors import webhook_of
from apps.workflows.selectors import named

LONGEST_EMAIL = 254


@dataclass(frozen=True)
class Plan:
    """What a monitor would grade, and how. None of it is saved."""

    targets: list[Target]
    own: list[Definition]
    bindings: list[Binding]
    criteria: list[Definition]
    judge_model: str


def plan_of(actor: Actor, monitor: Monitor, file: MonitorFile) -> Plan:
    workspace, own = monitor.workspace, list(file.definitions)
    for criterion in own:
        _check_own(criterion)
    entries = {each.id: each for each in library.entries(actor.organization)}
    bindings, bound = [], []
    for wanted in file.library_criteria:
        if not (entry := entries.get(wanted.id)):
            raise ValidationError(f"The library has no criterion {wanted.id}.")
        weighted = entry.definition.model_copy(update={"weight": wanted.weight})
        if entry.shared:
            bindings.append(Binding(monitor=monitor, criterion=entry.shared, weight=wanted.weight))
            bound.append(weighted)
        else:  # A built-in judge has no row to follow.
            own.append(weighted)
    criteria = [*own, *bound]
    targets = [_target(actor, monitor, each) for each in file.targets]
    _check_set(criteria, targets)
    check_may_save([each.as_json() for each in criteria])
    judge_model = file.judge_model or monitor.judge_model or usual_judge_model(workspace)
    _check_models(workspace, criteria, judge_model, is_capped=file.daily_cap_usd is not None)
    return Plan(targets, own, bindings, criteria, judge_model)


def _check_own(criterion: Definition) -> None:
    if isinstance(criterion, AgentJudge):
        raise ValidationError(
            f"“{criterion.name}” is an agent_judge, which a monitor takes only from the library. "
            "Share it there, and give its id under libraryCriteria."
        )
    if isinstance(criterion, CodeVerifier) and "pass_mark" not in criterion.model_fields_set:
        raise ValidationError(
            f"“{criterion.name}” is a code_verifier, which needs its own passMark in a monitor."
        )


def _check_set(criteria: Sequence[Definition], targets: Sequence[Target]) -> None:
    if not criteria:
        raise ValidationError("A monitor needs at least one criterion.")
    for criterion in criteria:
        if isinstance(criterion, ExactMatch):
            raise ValidationError(
                f"“{criterion.name}” is an exact_match, which a monitor cannot use: real requests "
                "have no expected answer. Use an LLM judge or a Python criterion."
            )
    try:
        as_stored(criteria)
    except ValidationError as error:  # Its `name` is a criterion's, and not the monitor's.
        raise ValidationError(error.messages) from None
    has_workflow = any(each.kind == Target.Kind.WORKFLOW for each in targets)
    if has_workflow and all(isinstance(each, AgentJudge) for each in criteria):
        raise ValidationError(
            "Agent judges do not run for workflow targets, so nothing would grade them. "
            "Add an LLM judge or a Python criterion."
        )


def _check_models(
    workspace: Workspace, criteria: Sequence[Definition], judge_model: str, *, is_capped: bool
) -> None:
    providers = providers_of(workspace.organization)
    prices = PriceBook.of(workspace.organization_id)
    for judge in (each for each in criteria if isinstance(each, Judge)):
        if not (name := judge.model or judge_model):
            problem = f"The criterion “{judge.name}” needs a judge model. Name one (judgeModel)."
            raise ValidationError({"judge_model": problem})
        try:
            model = find_model(providers, name)
        except ValidationError as error:
            problem = f"The criterion “{judge.name}” has no usable model. {error.message}"
            raise ValidationError(problem if judge.model else {"judge_model": problem}) from None
        if (is_capped or this_month(workspace.id)) and rates_of(model, prices) is None:
            raise ValidationError({"daily_cap_usd": unpriced(model)})


def _target(actor: Actor, monitor: Monitor, given: TargetIn) -> Target:
    target = Target(
        monitor=monitor,
        kind=given.kind,
        sample_percent=given.sample_percent,
        environment=given.environment or "",
        tag=given.tag or "",
    )
    if given.kind == "traces":
        if given.id:
            raise ValidationError("A target of the kind traces takes no id.")
    elif not given.id:
        raise ValidationError(f"Give the {given.kind} target an id or a name.")
    elif given.kind == "workflow":
        if not actor.has(Feature.WORKFLOWS):
            raise ValidationError("Workflows are turned off for this organization.")
        try:
            (target.workflow, *_) = named(monitor.workspace, given.id)
        except Http404 as error:
            raise ValidationError(str(error)) from None
    else:
        target.given_id = target.name = given.id
        catalogue = Agent.objects if given.kind == "agent" else Skill.objects
        with suppress(ValueError, Http404):
            listed = catalogue.within(monitor.workspace).find(UUID(given.id))
            target.given_id, target.name = str(listed.id), listed.name
    return target


def set_channels(
    actor: Actor, monitor: Monitor, webhook_url: str | None, emails: Sequence[str]
) -> None:
    """Without saving. With no `webhook_url`, the webhook stays as it is."""
    for email in emails:
        try:
            EmailField(max_length=LONGEST_EMAIL).clean(email)
        except ValidationError:
            raise ValidationError({"emails": f"“{email[:100]}” is not an email address."}) from None
    monitor.emails = list(dict.fromkeys(emails))
    if webhook_url is None or webhook_url == webhook_of(monitor):
        return
    try:
        if webhook_url:
            check_new_address(actor, webhook_url)
    except ValidationError as error:
        raise ValidationError({"webhook_url": error.messages}) from None
    monitor.encrypted_webhook = encrypt(webhook_url)


def _check_followers(actor: Actor, entry: LibraryCriterion) -> None:
    """An edit in the library must leave each monitor that follows it able to grade."""
    for binding in entry.bindings.select_related("monitor__workspace__organization"):
        monitor = binding.monitor
        criteria = criteria_of(monitor)
        changed = [each for each in criteria if each.name == entry.name]
        try:
            _check_set(criteria, list(monitor.targets.all()))
            is_capped = monitor.daily_cap is not None
            _check_models(monitor.workspace, changed, monitor.judge_model, is_capped=is_capped)
        except ValidationError as error:
            where = f"{monitor.named_for(actor)} uses this criterion."
            raise ValidationError(" ".join([where, *error.messages])) from None


library.change_checks.append(_check_followers)
