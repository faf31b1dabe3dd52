from django.urls import path

from apps.feedback.views import feedback

pages = [
    path("review/feedback/", feedback.feedback_list, name="list"),
    path("review/feedback/export/", feedback.export, name="export"),
    path("review/feedback/sessions/<uuid:session_id>/", feedback.on_session, name="on_session"),
    path(
        "review/feedback/runs/<uuid:run_id>/<int:number>/<int:cell>/",
        feedback.on_attempt,
        name="on_attempt",
    ),
]
