from django.urls import path

from apps.accounts.views import operations, settings

app_name = "accounts"
urlpatterns = [
    path("operations/<uuid:operation_id>/", operations.progress, name="operation"),
    path("settings/general/", settings.general, name="general"),
    path("settings/keys/", settings.key_list, name="keys"),
    path("settings/keys/<uuid:key_id>/revoke/", settings.revoke_key, name="revoke_key"),
]
