from apps.core.api import router

reads, writes = router("Feedback"), router("Feedback")
