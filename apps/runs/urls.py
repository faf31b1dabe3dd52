from django.urls import path

from apps.runs.views import evaluations, runs, trials

app_name = "runs"
urlpatterns = [
    path("evaluations/", evaluations.evaluation_list, name="evaluations"),
    path("evaluations/new/", evaluations.design, name="new_evaluation"),
    path("evaluations/estimate/", evaluations.estimate_panel, name="estimate"),
    path("evaluations/method/", runs.method, name="method"),
    path("evaluations/<uuid:evaluation_id>/", evaluations.history, name="evaluation"),
    path("evaluations/<uuid:evaluation_id>/edit/", evaluations.design, name="edit_evaluation"),
    path("evaluations/<uuid:evaluation_id>/run/", evaluations.run_again, name="run_again"),
    path("evaluations/<uuid:evaluation_id>/archive/", evaluations.archive, name="archive"),
    path("evaluations/runs/<uuid:run_id>/", runs.run_detail, name="detail"),
    path("evaluations/runs/<uuid:run_id>/split/", runs.split, name="split"),
    path("evaluations/runs/<uuid:run_id>/stop/", runs.stop, name="stop"),
    path("evaluations/runs/<uuid:run_id>/tasks/<int:number>/", runs.task_in_run, name="task"),
    path(
        "evaluations/runs/<uuid:run_id>/tasks/<int:number>/overrule/",
        runs.overrule,
        name="overrule",
    ),
    path("datasets/<uuid:dataset_id>/criteria/try/", trials.trial_panel, name="try_on_dataset"),
    path("datasets/tasks/<uuid:task_id>/criteria/try/", trials.trial_panel, name="try_on_task"),
]
