from apps.core.api import router

reads, writes = router("Workflows"), router("Workflows")
