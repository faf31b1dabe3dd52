"""A reviewer's corrected answer, as a task's expected answer."""

from uuid import UUID

from django.db.models import Q

from apps.datasets import services
from apps.datasets.content import TaskContent
from apps.datasets.from_traces import as_task
from apps.datasets.models import Dataset
from apps.datasets.selectors import draft_tasks
from apps.feedback.models import Rating
from apps.traces.conversation import exchanges


def add_to_dataset(rating: Rating, corrected: str, dataset: Dataset) -> UUID:
    """If the draft has that task already, it takes the corrected answer. Returns the task's id."""
    services.lock(dataset)
    tasks = draft_tasks(dataset)
    if rating.attempt:
        task = rating.attempt.revision
        made = Rating.objects.filter(attempt__revision__task_id=task.task_id).exclude(task_id=None)
        content = TaskContent.of(task)
        same = Q(task_id__any=[*made.values_list("task_id", flat=True), task.task_id])
    else:
        assert rating.turn
        content = as_task(exchanges([rating.turn])[0], keep_answer=False)
        same = Q(origin__isnull=False, origin__traceId=rating.turn.trace_id.hex)
    for task_id in tasks.filter(same).values_list("task_id", flat=True)[:1]:
        services.change_task(dataset, task_id, lambda old: old._replace(golden=corrected))
        return task_id
    return services.add_task(dataset=dataset, content=content._replace(golden=corrected)).task_id
