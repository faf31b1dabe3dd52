from django.http import HttpResponse, HttpResponseBase
from django.utils import timezone
from django.views.decorators.http import require_GET

from apps.accounts import audit
from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.forms import AuditFilter
from apps.accounts.models import Capability
from apps.core.keeping import rows_kept_briefly
from apps.core.pages import render_page
from apps.core.paging import keyset_page, keyset_walk
from apps.core.spreadsheets import csv_chunks, download
from apps.core.text import as_text

ORDER = ("-created_at", "-id")


@workspace_access(Capability.ADMINISTER)
@require_GET
def log(request: WorkspaceRequest) -> HttpResponse:
    entries, form = request.actor.organization.audit_entries.all(), AuditFilter(request.GET)
    page = keyset_page(form.narrow(entries), order=ORDER, cursor=request.GET.get("cursor"))
    used = entries.order_by().values_list("action", flat=True).distinct()
    earlier = rows_kept_briefly(used)
    actions = sorted({*earlier, *(each.action for each in page)})
    form.fields["action"].widget.choices = [("", "Any"), *((each, each) for each in actions)]
    return render_page(request, "accounts/audit.html", {"form": form, "page": page})


@workspace_access(Capability.ADMINISTER)
@require_GET
def export(request: WorkspaceRequest) -> HttpResponseBase:
    form, zone = AuditFilter(request.GET), timezone.get_current_timezone()
    entries = form.narrow(request.actor.organization.audit_entries.all())
    chosen = {name: value for name, value in form.cleaned_data.items() if value}
    audit.record(
        request.actor, "audit_log.exported", request.actor.organization.name, after=chosen or None
    )
    rows = (
        [
            *(each.created_at.astimezone(zone), each.who, each.key_name, each.action, each.subject),
            *(side and as_text(side) for side in (each.before, each.after)),
        ]
        for each in keyset_walk(entries, order=ORDER)
    )
    return download(
        "audit-log.csv",
        csv_chunks(["when", "who", "key", "action", "subject", "before", "after"], rows),
    )
