import logging

from django.db.models import Q
from django.db.models.functions import Greatest

from apps.agent_api.models import EvaluationJob
from apps.agent_api.results import with_results_saved
from apps.core.jobs import ticker

logger = logging.getLogger(__name__)


@ticker.every(2)
def save_results_of_ended_jobs() -> None:
    changed = Greatest("run__finished_at", "run__overruled_at")
    lacking = Q(results_saved_at=None) | Q(results_saved_at__lt=changed)
    ended = EvaluationJob.objects.filter(lacking, run__finished_at__isnull=False)
    for job in ended.select_related("run"):
        try:
            with_results_saved(job)
        except Exception:  # One job's trouble must not hold up the others.
            logger.exception("The results of job %s could not be saved", job.id)
