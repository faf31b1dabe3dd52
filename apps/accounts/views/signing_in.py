import logging
from typing import Any

from allauth.account.adapter import get_adapter
from allauth.account.views import LoginView, PasswordChangeView, PasswordResetView
from allauth.socialaccount.providers.openid_connect import views as oidc
from django.conf import settings
from django.forms import Form
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.crypto import constant_time_compare
from django.views.decorators.http import require_http_methods

from apps.accounts import invitations, services
from apps.accounts.access import SignedInRequest, View, public, signed_in
from apps.accounts.actors import actor_for
from apps.accounts.forms import FirstOwnerForm, NewPasswordForm
from apps.accounts.models import User
from apps.core.forms import errors_on, posted
from apps.core.pages import refusal_page

logger = logging.getLogger(__name__)


@public
@require_http_methods(["GET", "POST"])
def first_owner(request: HttpRequest, token: str) -> HttpResponse:
    expected = services.setup_token()
    if expected is None or not constant_time_compare(token, expected):
        return _dead_link(request, "Sign in instead.")
    form = FirstOwnerForm(posted(request))
    if form.is_valid():
        with errors_on(form):
            membership, _ = services.ensure_owner(
                email=form.cleaned_data["email"],
                password=form.cleaned_data["password"],
                organization_name=form.cleaned_data["organization"],
                first_only=True,
            )
            services.set_switches(evals_enabled=form.cleaned_data["evals_enabled"])
            get_adapter().login(request, membership.user)
            sample = membership.organization.workspaces.filter(is_sample=True).first()
            return redirect("accounts:start", sample.slug) if sample else redirect("home")
    return render(request, "accounts/first_owner.html", {"form": form})


def _dead_link(request: HttpRequest, message: str) -> HttpResponse:
    return refusal_page(request, 404, "This link no longer works", message)


@public
@require_http_methods(["GET", "POST"])
def accept_invitation(request: HttpRequest, token: str) -> HttpResponse:
    invitation = invitations.find_invitation(token)
    if invitation is None:
        return _dead_link(
            request, "It was used, withdrawn or is over 7 days old. Sign in, or ask for another."
        )
    account = User.objects.filter(email=invitation.email).first()
    is_invitee = account is not None and request.user == account
    form = Form(posted(request)) if is_invitee else NewPasswordForm(posted(request))
    if form.is_valid() and (is_invitee or not account):
        with errors_on(form):
            member = invitations.accept(invitation=invitation, user=account, **form.cleaned_data)
            if not is_invitee:
                get_adapter().login(request, member.user)
            first = next(iter(actor_for(member).workspaces), None)
            return redirect("accounts:start", first.slug) if first else redirect("home")
    context = {
        "invitation": invitation,
        "form": form,
        "is_invitee": is_invitee,
        "has_account": bool(account),
    }
    return render(request, "accounts/invitation.html", context | _ways_in())


def _ways_in() -> dict[str, Any]:
    url = reverse("openid_connect_login", args=[settings.OIDC_PROVIDER_ID])
    return {"single_sign_on": settings.OIDC_ISSUER and {"name": settings.OIDC_NAME, "url": url}}


@public
def sign_in(request: HttpRequest) -> HttpResponse:
    context = {"has_no_owner": services.setup_token() is not None, **_ways_in()}
    response: HttpResponse = LoginView.as_view(extra_context=context)(request)
    return response


def _with_provider(view: View) -> View:
    @public
    def guarded(request: HttpRequest, provider_id: str) -> HttpResponseBase:
        try:
            return view(request, provider_id)
        except (OSError, KeyError) as error:  # It is away, or its configuration lacks a field.
            logger.warning("Single sign-on failed: %r", error)
            message = "The identity provider could not be reached. Try again shortly."
            return refusal_page(request, 502, "Not signed in", message)

    return guarded


begin_single_sign_on, end_single_sign_on = map(_with_provider, (oidc.login, oidc.callback))
ask_for_reset = public(
    PasswordResetView.as_view(extra_context={"sends_email": lambda: settings.SENDS_EMAIL})
)


@signed_in
def change_password(request: SignedInRequest) -> HttpResponseBase:
    if not request.user.has_usable_password():
        return refusal_page(request, 200, "No password", "This account uses single sign-on.")
    response: HttpResponseBase = PasswordChangeView.as_view(success_url=reverse("home"))(request)
    return response
