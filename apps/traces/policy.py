from apps.accounts import audit
from apps.accounts.actors import Actor
from apps.accounts.models import Workspace
from apps.core.jobs import enqueue
from apps.traces.models import Policy

FIELDS = ("retention_days", "mask_secrets", "mask_emails", "mask_cards", "patterns")


def policy_of(workspace: Workspace) -> Policy:
    stored = Policy.objects.filter(workspace=workspace)
    return stored[0] if stored else Policy(workspace=workspace)


def save_policy(*, actor: Actor, policy: Policy) -> None:
    before = audit.fields_of(policy_of(policy.workspace), FIELDS)
    policy.save()
    enqueue("traces.remove_expired")
    after = audit.fields_of(policy, FIELDS)
    audit.record(actor, "tracing.changed", policy.workspace.name, before=before, after=after)
