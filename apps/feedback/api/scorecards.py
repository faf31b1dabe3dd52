from apps.core.api import router

reads, writes = router("Scorecards"), router("Scorecards")
