from apps.core.api import router

reads, writes = router("Review queues"), router("Review queues")
