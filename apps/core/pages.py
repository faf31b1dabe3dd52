"""Helpers for views that answer both a whole page and its HTMX fragments."""

from collections.abc import Mapping
from typing import Any
from uuid import UUID

from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.urls import reverse
from django_htmx.http import HttpResponseClientRedirect


def render_page(
    request: HttpRequest, template: str, context: Mapping[str, Any], *fragments: str
) -> HttpResponse:
    """The whole page, or just the partial named like the element that HTMX will replace."""
    target = request.headers.get("HX-Target")
    return render(request, f"{template}#{target}" if target in fragments else template, context)


def refusal_page(request: HttpRequest, status: int, title: str, message: str) -> HttpResponse:
    return render(request, "refusal.html", {"title": title, "message": message}, status=status)


def go_to(request: HttpRequest, name: str, *arguments: object, query: str = "") -> HttpResponse:
    """Redirects the whole page, even when a fragment asked."""
    url = reverse(name, args=arguments) + (f"?{query}" if query else "")
    if request.headers.get("HX-Request"):
        return HttpResponseClientRedirect(url)
    return HttpResponseRedirect(url)


def query_number(request: HttpRequest, name: str, default: int = 0) -> int:
    value = request.GET.get(name, "")
    return int(value) if value.isdecimal() and len(value) < 10 else default


def query_ids(request: HttpRequest, name: str) -> list[UUID]:
    try:
        return [UUID(value) for value in request.GET.getlist(name)]
    except ValueError:
        raise Http404 from None
