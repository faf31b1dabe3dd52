from django.urls import path

from apps.grading import views

app_name = "grading"
urlpatterns = [
    path("criteria/", views.library_list, name="library"),
    path("criteria/new/", views.edit_entry, name="new_entry"),
    path("criteria/<uuid:criterion_id>/edit/", views.edit_entry, name="edit_entry"),
    path("criteria/<uuid:criterion_id>/remove/", views.remove_entry, name="remove_entry"),
]
