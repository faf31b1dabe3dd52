"""Saves skills, and reads their versions back."""

import re
from io import BytesIO

from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import FileResponse
from django.utils import timezone

from apps.accounts import audit
from apps.accounts.actors import Actor
from apps.accounts.models import Workspace
from apps.agents import catalogue
from apps.agents.models import Skill, SkillVersion
from apps.agents.skill_folders import Folder, as_zip, front_matter
from apps.core import stored_files
from apps.core.text import storable

NAME = re.compile(r"\w[\w .+-]{0,63}")
LONGEST_DESCRIPTION = 2000


def name_for(folder: Folder, given: str = "") -> str:
    name = given.strip() or front_matter(folder.instructions).get("name") or folder.name
    if not name:
        raise ValidationError({"name": "Name the skill, here or in the front matter of SKILL.md."})
    if not NAME.fullmatch(name):
        problem = "A skill's name has up to 64 letters, digits, spaces, dots and hyphens."
        raise ValidationError({"name": problem})
    return name


@transaction.atomic
def create_skill(
    *, actor: Actor, workspace: Workspace, folder: Folder, name: str = "", message: str = ""
) -> Skill:
    skill, is_new = _named(actor, workspace, name_for(folder, name))
    if not is_new:
        problem = f"There is already a skill “{skill.name}”. Add a version on its page."
        raise ValidationError({"name": problem})
    add_version(actor=actor, skill=skill, folder=folder, message=message)
    return skill


@transaction.atomic
def upload_skill(
    *, actor: Actor, workspace: Workspace, folder: Folder, name: str = "", message: str = ""
) -> tuple[Skill, SkillVersion | None]:
    """Adds a version to the skill of that name, which it creates if there is none."""
    skill, _ = _named(actor, workspace, name_for(folder, name))
    return skill, add_version(actor=actor, skill=skill, folder=folder, message=message)


@transaction.atomic
def add_version(
    *, actor: Actor, skill: Skill, folder: Folder, message: str = "", based_on: int | None = None
) -> SkillVersion | None:
    """None if the latest version has this content. `based_on` is the number that was edited."""
    folder.check()
    skill.refresh_from_db(from_queryset=Skill.objects.select_for_update(no_key=True))
    files = [
        {**stored_files.store(skill.workspace_id, path, BytesIO(content)), "name": path}
        for path, content in sorted(folder.files.items())
    ]
    latest = skill.versions.filter(number=skill.latest_version).first()
    if latest and (latest.instructions, latest.files) == (folder.instructions, files):
        return None
    if based_on not in (None, skill.latest_version):
        raise ValidationError(
            f"Version {skill.latest_version} was saved while you edited version {based_on}. "
            "Open the skill in another tab, and make your changes there."
        )
    description = front_matter(folder.instructions).get("description", "")
    skill.description = storable(description)[:LONGEST_DESCRIPTION]
    skill.latest_version += 1
    skill.save(update_fields=["description", "latest_version"])
    audit.record(actor, "skill.saved", skill.name, after={"version": skill.latest_version})
    return skill.versions.create(
        number=skill.latest_version,
        message=message,
        author=actor.user,
        instructions=folder.instructions,
        files=files,
    )


@transaction.atomic
def archive_skill(*, actor: Actor, skill: Skill) -> None:
    audit.record(actor, "skill.archived", skill.name, before={"id": skill.id})
    skill.archived_at = timezone.now()
    skill.save(update_fields=["archived_at"])


def folder_of(version: SkillVersion) -> Folder:
    files = {}
    for each in version.files:
        with stored_files.open_stored(version.skill.workspace_id, each["id"]) as file:
            files[each["name"]] = file.read()
    return Folder(version.instructions, files, version.skill.name)


def as_download(version: SkillVersion) -> FileResponse:
    name = f"{version.skill.name}-v{version.number}.zip"
    return FileResponse(BytesIO(as_zip(folder_of(version))), as_attachment=True, filename=name)


def _named(actor: Actor, workspace: Workspace, name: str) -> tuple[Skill, bool]:
    return catalogue.skills(workspace).get_or_create(
        workspace=workspace, name=name, defaults={"owner": actor.user}
    )
