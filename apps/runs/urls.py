from django.urls import path

from apps.runs import reopening
from apps.runs.views import actions, comparisons, evaluations, runs, trials

RUN = "evaluations/runs/<uuid:run_id>/"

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
    path("evaluations/compare/", comparisons.compare, name="compare"),
    path(RUN, runs.run_detail, name="detail"),
    path(f"{RUN}split/", runs.split, name="split"),
    path(f"{RUN}earlier-grades/", comparisons.earlier_grades, name="earlier_grades"),
    path(f"{RUN}export/", actions.export, name="export"),
    path(f"{RUN}stop/", actions.stop, name="stop"),
    path(f"{RUN}resume/", actions.reopen, {"action": reopening.resume}, name="resume"),
    path(f"{RUN}retry/", actions.reopen, {"action": reopening.retry_errors}, name="retry"),
    path(f"{RUN}regrade/", actions.reopen, {"action": reopening.regrade}, name="regrade"),
    path(f"{RUN}pin/", actions.pin, name="pin"),
    path(f"{RUN}tasks/<int:number>/", runs.task_in_run, name="task"),
    path(f"{RUN}tasks/<int:number>/overrule/", runs.overrule, name="overrule"),
    path("datasets/<uuid:dataset_id>/criteria/try/", trials.trial_panel, name="try_on_dataset"),
    path("datasets/tasks/<uuid:task_id>/criteria/try/", trials.trial_panel, name="try_on_task"),
]
