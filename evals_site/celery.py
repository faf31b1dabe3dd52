import os
from typing import Any

from celery import Celery, signals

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

    ticker.start()


@signals.worker_shutting_down.connect
def stop_tick(**_: Any) -> None:
    from apps.core.jobs import ticker

    ticker.stop()
