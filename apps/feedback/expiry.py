"""Retention for feedback whose trace never arrived. The rest goes with its session."""

from datetime import timedelta

from django.db.models import Exists, OuterRef
from django.utils import timezone

from apps.accounts import audit
from apps.core.jobs import ticker
from apps.feedback.models import Feedback
from apps.traces.models import Policy, Turn


@ticker.every(3600)
def remove_expired_feedback() -> None:
    for policy in Policy.objects.exclude(retention_days=None).select_related("workspace"):
        workspace = policy.workspace
        # One that has just arrived gets its feedback only once it is finished.
        has_arrived = Exists(Turn.objects.within(workspace).filter(trace_id=OuterRef("trace_id")))
        cutoff = timezone.now() - timedelta(days=policy.retention_days or 0)
        waiting = Feedback.objects.within(workspace).filter(turn=None, attempt=None)
        if removed := waiting.filter(~has_arrived, updated_at__lt=cutoff).delete()[0]:
            action = "feedback.expired"
            audit.record_for(
                workspace.organization_id, "Retention", action, workspace.name, feedback=removed
            )
