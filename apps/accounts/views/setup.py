from allauth.account.views import LoginView, PasswordChangeView
from django.contrib.auth import login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse_lazy
from django.utils.crypto import constant_time_compare
from django.views.decorators.http import require_http_methods

from apps.accounts import services
from apps.accounts.access import public, signed_in
from apps.accounts.forms import FirstOwnerForm
from apps.core.forms import errors_on, posted


@public
@require_http_methods(["GET", "POST"])
def first_owner(request: HttpRequest, token: str) -> HttpResponse:
    expected = services.setup_token()
    if expected is None or not constant_time_compare(token, expected):
        context = {"title": "This link no longer works", "message": "Sign in instead."}
        return render(request, "refusal.html", context, status=404)
    form = FirstOwnerForm(posted(request))
    if form.is_valid():
        with errors_on(form):
            membership, _ = services.ensure_owner(
                email=form.cleaned_data["email"],
                password=form.cleaned_data["password"],
                organization_name=form.cleaned_data["organization"],
                first_only=True,
            )
            login(request, membership.user)
            sample = membership.organization.workspaces.filter(is_sample=True).first()
            return redirect("overview:home", sample.slug) if sample else redirect("home")
    return render(request, "accounts/first_owner.html", {"form": form})


@public
def sign_in(request: HttpRequest) -> HttpResponse:
    view = LoginView.as_view(extra_context={"has_no_owner": services.setup_token() is not None})
    response: HttpResponse = view(request)
    return response


change_password = signed_in(PasswordChangeView.as_view(success_url=reverse_lazy("home")))
