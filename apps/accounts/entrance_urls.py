"""The routes that lead to being signed in. django-allauth's others are left out."""

from allauth.account import views as allauth
from django.urls import path

from apps.accounts.access import public
from apps.accounts.views import signing_in

urlpatterns = [
    path("setup/<slug:token>/", signing_in.first_owner, name="first_owner"),
    path("invitation/<slug:token>/", signing_in.accept_invitation, name="invitation"),
    path("accounts/login/", signing_in.sign_in, name="account_login"),
    path("accounts/logout/", public(allauth.logout), name="account_logout"),
    path("accounts/password/", signing_in.change_password, name="account_change_password"),
    path("accounts/reset/", signing_in.ask_for_reset, name="account_reset_password"),
    path(
        "accounts/reset/sent/",
        public(allauth.password_reset_done),
        name="account_reset_password_done",
    ),
    path(
        "accounts/reset/done/",
        public(allauth.password_reset_from_key_done),
        name="account_reset_password_from_key_done",
    ),
    path(
        "accounts/reset/<str:uidb36>/<str:key>/",
        public(allauth.password_reset_from_key),
        name="account_reset_password_from_key",
    ),
    path(
        "accounts/<slug:provider_id>/login/",
        signing_in.begin_single_sign_on,
        name="openid_connect_login",
    ),
    path(
        "accounts/<slug:provider_id>/callback/",
        signing_in.end_single_sign_on,
        name="openid_connect_callback",
    ),
]
