from django.urls import path

from apps.feedback.views import judges

ONE = "review/judges/<uuid:calibration_id>/"
pages = [
    path("review/judges/", judges.judge_list, name="judges"),
    path("review/judges/tie/", judges.tie, name="tie_judge"),
    path(ONE, judges.judge_detail, name="judge"),
    path(f"{ONE}row/", judges.judge_row, name="judge_row"),
    path(f"{ONE}edit/", judges.edit, name="edit_judge"),
    path(f"{ONE}replay/", judges.replay, name="replay_judge"),
    path(f"{ONE}save/", judges.save, name="save_judge"),
    path(f"{ONE}discard/", judges.discard, name="discard_judge"),
    path(f"{ONE}untie/", judges.untie, name="untie_judge"),
    path("evaluations/runs/<uuid:run_id>/corrected/", judges.corrected, name="corrected"),
]
