from django.urls import path

from apps.feedback.views import results, scorecards

ALL = "review/scorecards/"
ONE = f"{ALL}<uuid:scorecard_id>/"

pages = [
    path(ALL, scorecards.scorecard_list, name="scorecards"),
    path(f"{ALL}new/", scorecards.edit_scorecard, name="new_scorecard"),
    path(ONE, results.scorecard_page, name="scorecard"),
    path(f"{ONE}edit/", scorecards.edit_scorecard, name="edit_scorecard"),
    path(f"{ONE}switch/", scorecards.switch_scorecard, name="switch_scorecard"),
    path(f"{ONE}disagreements/", results.disagreements, name="scorecard_disagreements"),
    path(f"{ONE}ratings.csv", results.export_ratings, name="export_ratings"),
]
