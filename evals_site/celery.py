import gc
import os
from typing import Any

from celery import Celery, signals

from evals_site.launcher import starting_line

# Imports, intake and calls in flight make many objects, which the collector would keep rescanning.
gc.set_threshold(50_000, 20, 20)
os.environ.setdefault("DJANGO_SETTINGS_MODULE", "evals_site.settings")
# The launcher has run Django's checks, and they would load every page into the worker.
os.environ.setdefault("CELERY_SKIP_CHECKS", "1")

app = Celery("evals")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
app.set_default()


# Not on `worker_ready`, which never comes while the broker is down.
@signals.celeryd_after_setup.connect
def start_tick(**_: Any) -> None:
    from apps.core.jobs import ticker

    starting_line.wait()
    ticker.start()


@signals.worker_shutting_down.connect
def stop_tick(**_: Any) -> None:
    from apps.core.jobs import ticker

    ticker.stop()
