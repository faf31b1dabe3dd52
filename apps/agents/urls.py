from django.urls import path

from apps.agents import views

app_name = "agents"
urlpatterns = [
    path("settings/providers/", views.provider_list, name="providers"),
    path("settings/providers/new/", views.edit_provider, name="new_provider"),
    path("settings/providers/<uuid:provider_id>/", views.edit_provider, name="edit_provider"),
    path(
        "settings/providers/<uuid:provider_id>/delete/",
        views.delete_provider,
        name="delete_provider",
    ),
]
