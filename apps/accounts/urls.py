from django.urls import path

from apps.accounts.views import access, audit, deployment, keys, operations, settings

app_name = "accounts"
urlpatterns = [
    path("start/", settings.start, name="start"),
    path("operations/<uuid:operation_id>/", operations.progress, name="operation"),
    path("settings/general/", settings.general, name="general"),
    path("settings/access/", access.access, name="access"),
    path("settings/access/roles/<uuid:role_id>/", access.switch, name="switch"),
    path("settings/access/roles/<uuid:role_id>/delete/", access.delete_role, name="delete_role"),
    path("settings/access/members/<uuid:member_id>/", access.edit_member, name="member"),
    path(
        "settings/access/members/<uuid:member_id>/remove/",
        access.remove_member,
        name="remove_member",
    ),
    path(
        "settings/access/invitations/<uuid:invitation_id>/revoke/",
        access.revoke_invitation,
        name="revoke_invitation",
    ),
    path("settings/keys/", keys.key_list, name="keys"),
    path("settings/keys/<uuid:key_id>/revoke/", keys.revoke_key, name="revoke_key"),
    path("settings/audit/", audit.log, name="audit"),
    path("settings/audit/export/", audit.export, name="export_audit"),
    path("settings/deployment/", deployment.deployment, name="deployment"),
    path(
        "settings/deployment/organization/",
        deployment.change_organization,
        name="change_organization",
    ),
    path(
        "settings/deployment/administrators/",
        deployment.change_administrator,
        name="change_administrator",
    ),
]
