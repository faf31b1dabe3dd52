from django.urls import path

from apps.traces.views import cost, filtering, session, sessions, setup

app_name = "traces"
urlpatterns = [
    path("traces/", sessions.session_list, name="list"),
    path("traces/histogram/", sessions.histogram, name="histogram"),
    path("traces/export/", sessions.export, name="export"),
    path("traces/views/", sessions.save_view, name="save_view"),
    path("traces/views/<uuid:view_id>/delete/", sessions.delete_view, name="delete_view"),
    path("traces/options/", filtering.options, name="options"),
    path("traces/cost/", cost.cost, name="cost"),
    path("traces/cost/export/", cost.export, name="export_cost"),
    path("traces/import/", setup.import_file, name="import"),
    path("traces/<uuid:session_id>/", session.session_detail, name="session"),
    path("traces/<uuid:session_id>/step/", session.step, name="step"),
    path("settings/tracing/", setup.policy, name="policy"),
]
