from apps.core.api import router
from apps.feedback.api import feedback, judges, queues, scorecards

reads, writes = router("Feedback"), router("Feedback")
for part in (feedback, scorecards, queues, judges):
    reads.add_router("", part.reads)
    writes.add_router("", part.writes)
