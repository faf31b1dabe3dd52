from apps.core.api import router

reads, writes = router("Judges"), router("Judges")
