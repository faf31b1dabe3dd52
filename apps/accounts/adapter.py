"""How django-allauth signs people in here: no sign-up, and every attempt on record."""

import logging
from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.models import SocialAccount
from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import HttpRequest
from django.urls import reverse

from apps.accounts import audit, invitations
from apps.accounts.models import User
from apps.core.mail import send_text
from apps.core.pages import refusal_page

logger = logging.getLogger(__name__)


class AccountAdapter(DefaultAccountAdapter):  # type: ignore[misc]
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def add_message(self, *args: Any, **kwargs: Any) -> None:
        """Signing in and out is plain from the page that follows."""

    def login(self, request: HttpRequest, user: User) -> None:
        super().login(request, user)
        by_sso = (
            request.resolver_match and request.resolver_match.url_name == "openid_connect_callback"
        )
        method = "single sign-on" if by_sso else "password"
        audit.record_of_account(
            user, "sign_in.succeeded", method=method, address=self.get_client_ip(request)
        )

    def authentication_failed(self, request: HttpRequest, **credentials: Any) -> None:
        for user in User.objects.filter(email=str(credentials.get("email")).lower()):
            audit.record_of_account(user, "sign_in.failed", address=self.get_client_ip(request))

    def set_password(self, user: User, password: str) -> None:
        super().set_password(user, password)
        audit.record_of_account(user, "password.changed")

    def get_reset_password_from_key_url(self, key: str) -> str:
        """Never from the request's Host header, which whoever asks for the link can choose."""
        uid, _, token = key.partition("-")
        return (
            f"{settings.LINK_ORIGIN}{reverse('account_reset_password_from_key', args=[uid, token])}"
        )

    def send_password_reset_mail(self, user: User, email: str, context: dict[str, Any]) -> None:
        # A password would keep someone in after the identity provider has shut them out.
        if (
            settings.OIDC_ISSUER
            and not user.is_deployment_admin
            and SocialAccount.objects.filter(user=user).exists()
        ):
            body = "Your Evals account has no password. Use single sign-on.\n"
            send_text(to=[email], subject="Signing in to Evals", body=body)
            return
        body = (
            f"Choose a new password for Evals here:\n\n{context['password_reset_url']}\n\n"
            "The link works once, for a day. If you did not ask for it, ignore this email.\n"
        )
        send_text(to=[email], subject="Reset your Evals password", body=body)


class SingleSignOnAdapter(DefaultSocialAccountAdapter):  # type: ignore[misc]
    def is_open_for_signup(self, request: HttpRequest, sociallogin: Any) -> bool:
        return False

    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> None:
        """Ties a new identity to the account or the invitation that has its verified address."""
        if sociallogin.is_existing:
            _join_if_in_none(sociallogin.user.email, sociallogin.user)
            return
        sociallogin.state["process"] = "login"
        try:
            with transaction.atomic():
                sociallogin.user = _user_for(sociallogin.email_addresses)
                sociallogin.account.user = sociallogin.user
                sociallogin.account.save()
                audit.record_of_account(sociallogin.user, "single_sign_on.linked")
        except ValidationError as error:
            logger.warning("A single sign-on was refused: %s", error.messages[0])
            raise self._refusal(request, error.messages[0]) from None

    def on_authentication_error(self, request: HttpRequest, *args: Any, **kwargs: Any) -> None:
        raise self._refusal(
            request, "The identity provider did not confirm who you are. Try again."
        )

    def _refusal(self, request: HttpRequest, message: str) -> Any:
        return ImmediateHttpResponse(refusal_page(request, 403, "Not signed in", message))


def _join_if_in_none(email: str, user: User | None) -> User | None:
    """A member joins a further organization only by opening its link."""
    if not (user and user.memberships.exists()):
        for invitation in invitations.open_invitations().filter(email=email):
            user = invitations.accept(invitation=invitation, user=user).user
    return user


def _user_for(addresses: list[Any]) -> User:
    email = next((each.email.lower() for each in addresses if each.verified), None)
    if email is None:
        raise ValidationError("The identity provider gave no verified email address.")
    user = User.objects.filter(email=email).first()
    if user and not user.is_deployment_admin:
        # Whoever held an invitation's link chose this password, and may not be this person.
        user.set_unusable_password()
        user.save(update_fields=["password"])
    if (user := _join_if_in_none(email, user)) is None:
        raise ValidationError(f"{email} has no account here. Ask an admin for an invitation.")
    return user
