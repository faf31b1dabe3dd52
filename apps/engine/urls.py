from django.urls import path

from apps.engine import views

app_name = "engine"
urlpatterns = [
    path("settings/providers/test/", views.try_provider, name="try_provider"),
    path("agents/<uuid:agent_id>/chat/", views.chat, name="chat"),
]
