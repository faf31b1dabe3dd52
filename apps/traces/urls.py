from django.urls import path

from apps.traces import views

app_name = "traces"
urlpatterns = [path("traces/<uuid:session_id>/", views.session_detail, name="session")]
