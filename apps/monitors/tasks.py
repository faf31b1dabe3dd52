from apps.core.jobs import ticker
from apps.engine.background import Background
from apps.monitors import delivery, ledger, watching
from apps.monitors.worker import work_on

_monitors = Background(work_on)
ticker.every(2)(watching.watch_all)
ticker.every(2)(delivery.deliver_due)


@ticker.every(0.5)
def take_up_monitors() -> None:
    for monitor_id in ledger.monitors_with_work():
        _monitors.take_up(monitor_id)
