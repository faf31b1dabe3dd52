from apps.core.api import router

reads, writes = router("Monitors"), router("Monitors")
