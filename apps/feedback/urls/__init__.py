from apps.feedback.urls import feedback, judges, review, scorecards

app_name = "feedback"
urlpatterns = [*review.pages, *scorecards.pages, *judges.pages, *feedback.pages]
