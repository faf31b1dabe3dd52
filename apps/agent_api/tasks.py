import logging

from django.db.models import F, Q

from apps.agent_api.models import EvaluationJob
from apps.agent_api.results import settled
from apps.core.jobs import ticker

logger = logging.getLogger(__name__)


@ticker.every(2)
def save_results_of_ended_jobs() -> None:
    lacking = Q(results_saved_at=None) | Q(results_saved_at__lt=F("run__finished_at"))
    ended = EvaluationJob.objects.filter(lacking, run__finished_at__isnull=False)
    for job in ended.select_related("run"):
        try:
            settled(job)
        except Exception:  # One job's trouble must not hold up the others.
            logger.exception("The results of job %s could not be saved", job.id)
