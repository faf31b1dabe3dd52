from django.urls import path

from apps.monitors.views import actions, editing, monitors

app_name = "monitors"
ONE = "monitors/<uuid:monitor_id>/"

urlpatterns = [
    path("monitors/", monitors.monitor_list, name="list"),
    path("monitors/new/", editing.edit, name="new"),
    path("monitors/new/row/", editing.new_row, name="row"),
    path("monitors/new/try/", editing.try_out, name="try"),
    path("monitors/new/test-alert/", editing.send_test_alert, name="test_alert"),
    path("monitors/sessions/<uuid:session_id>/", monitors.session_grades, name="session_grades"),
    path(ONE, monitors.detail, name="detail"),
    path(f"{ONE}edit/", editing.edit, name="edit"),
    path(f"{ONE}test-alert/", editing.send_test_alert, name="test_alert"),
    path(f"{ONE}pause/", actions.set_paused, {"is_paused": True}, name="pause"),
    path(f"{ONE}resume/", actions.set_paused, {"is_paused": False}, name="resume"),
    path(f"{ONE}accept-rate/", actions.accept_rate, name="accept_rate"),
    path(f"{ONE}backfill/", actions.backfill, name="backfill"),
    path(f"{ONE}backfill/stop/", actions.stop_backfill, name="stop_backfill"),
    path(f"{ONE}sample/", actions.rate_sample, name="sample"),
    path(f"{ONE}tie/", actions.tie_judge, name="tie_judge"),
    path(f"{ONE}archive/", actions.archive, name="archive"),
]
