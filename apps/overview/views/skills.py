from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.models import Capability
from apps.agents import catalogue, skill_diffs, skill_versions
from apps.agents.models import Skill, SkillVersion
from apps.agents.skill_versions import folder_of
from apps.core.forms import errors_on, posted
from apps.core.pages import go_to, query_number
from apps.core.paging import keyset_page
from apps.overview.activity import activity_of
from apps.overview.skill_forms import NewSkillForm, SkillEditForm, SkillUploadForm


def _skill(request: WorkspaceRequest, skill_id: UUID) -> Skill:
    return catalogue.skills(request.workspace).find(skill_id)


def _version(skill: Skill, number: int) -> SkillVersion:
    return get_object_or_404(skill.versions, number=number)


def _saved(request: WorkspaceRequest, skill: Skill, *, is_changed: bool) -> HttpResponse:
    saved = f"Saved version {skill.latest_version} of {skill.name}."
    messages.success(request, saved if is_changed else "Nothing changed, so no version was saved.")
    return go_to(request, "overview:skill", request.workspace.slug, skill.id)


@workspace_access(Capability.READ)
@require_GET
def skill_list(request: WorkspaceRequest) -> HttpResponse:
    found = catalogue.skills(request.workspace)
    page = keyset_page(found, order=["name", "id"], cursor=request.GET.get("cursor"))
    return render(request, "overview/skills.html", {"page": page})


@workspace_access(Capability.READ)
@require_GET
def skill_detail(request: WorkspaceRequest, skill_id: UUID) -> HttpResponse:
    skill = _skill(request, skill_id)
    versions = skill.versions.select_related("author").defer("instructions", "files")
    context = {
        "skill": skill,
        "version": _version(skill, skill.latest_version),
        "page": keyset_page(versions, order=["-number"], cursor=request.GET.get("cursor")),
        "agents": catalogue.agents(request.workspace).filter(skills=skill).order_by("name"),
    }
    return render(request, "overview/skill.html", context | activity_of(request.actor, skill))


@workspace_access(Capability.READ)
@require_GET
def version_detail(request: WorkspaceRequest, skill_id: UUID, number: int) -> HttpResponse:
    """A version, and how it differs from the one before or the one named by `from`."""
    skill = _skill(request, skill_id)
    version, against = _version(skill, number), query_number(request, "from", number - 1)
    context = {"skill": skill, "version": version, "against": against}
    if against:
        old, new = folder_of(_version(skill, against)), folder_of(version)
        context["changes"] = skill_diffs.changes(old, new)
    return render(request, "overview/skill_version.html", context)


@workspace_access(Capability.READ)
@require_GET
def download_version(request: WorkspaceRequest, skill_id: UUID, number: int) -> HttpResponseBase:
    return skill_versions.as_download(_version(_skill(request, skill_id), number))


@workspace_access(Capability.WRITE)
@require_http_methods(["GET", "POST"])
def new_skill(request: WorkspaceRequest) -> HttpResponse:
    form = NewSkillForm(posted(request), request.FILES or None)
    if form.is_valid():
        with errors_on(form):
            skill = skill_versions.create_skill(
                actor=request.actor,
                workspace=request.workspace,
                folder=form.folder(),
                name=form.cleaned_data["name"],
            )
            return _saved(request, skill, is_changed=True)
    return render(request, "overview/skill_form.html", {"form": form, "title": "New skill"})


@workspace_access(Capability.WRITE)
@require_http_methods(["GET", "POST"])
def upload_version(request: WorkspaceRequest, skill_id: UUID) -> HttpResponse:
    form = SkillUploadForm(posted(request), request.FILES or None)
    return _next_version(request, _skill(request, skill_id), form, "Upload a version")


@workspace_access(Capability.WRITE)
@require_http_methods(["GET", "POST"])
def edit_skill(request: WorkspaceRequest, skill_id: UUID, number: int) -> HttpResponse:
    """The address names the version that the editor opened, which reveals a concurrent edit."""
    skill = _skill(request, skill_id)
    if request.method == "GET" and number < skill.latest_version:
        slug = request.workspace.slug
        return go_to(request, "overview:edit_skill", slug, skill.id, skill.latest_version)
    base = folder_of(_version(skill, number))
    form = SkillEditForm(posted(request), request.FILES or None, base=base)
    return _next_version(request, skill, form, f"Edit version {number}", based_on=number)


def _next_version(
    request: WorkspaceRequest,
    skill: Skill,
    form: SkillUploadForm | SkillEditForm,
    title: str,
    based_on: int | None = None,
) -> HttpResponse:
    if form.is_valid():
        with errors_on(form):
            version = skill_versions.add_version(
                actor=request.actor,
                skill=skill,
                folder=form.folder(),
                message=form.cleaned_data["message"],
                based_on=based_on,
            )
            return _saved(request, skill, is_changed=version is not None)
    context = {"form": form, "skill": skill, "title": title}
    return render(request, "overview/skill_form.html", context)


@workspace_access(Capability.WRITE)
@require_POST
def archive_skill(request: WorkspaceRequest, skill_id: UUID) -> HttpResponse:
    skill = _skill(request, skill_id)
    skill_versions.archive_skill(actor=request.actor, skill=skill)
    messages.success(request, f"Archived {skill.name}.")
    return go_to(request, "overview:skills", request.workspace.slug)
