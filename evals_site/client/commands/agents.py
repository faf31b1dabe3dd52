from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from evals_site.client.command import (
    WORKSPACE,
    Argument,
    ClientError,
    Options,
    command,
    identifier,
    read_json,
    say,
)

if TYPE_CHECKING:
    from evals_site.client.connection import Server

LEFT_OUT = ("__pycache__", "node_modules")


@command("agents list", WORKSPACE, example="")
def list_agents(server: Server, options: Options) -> Any:
    """List agents."""
    return server.get("/agents", **server.scope(options.workspace))


@command(
    "agents get", Argument("id", "the agent", metavar="ID", type=identifier), example="AGENT_ID"
)
def get_agent(server: Server, options: Options) -> Any:
    """Show an agent, without its secret headers."""
    return server.get(f"/agents/{options.id}")


@command(
    "agents create",
    Argument("--file", "the agent as JSON; - for standard input", required=True),
    WORKSPACE,
    example="--file agent.json",
)
def create_agent(server: Server, options: Options) -> Any:
    """Create a built-in, endpoint or recorded agent."""
    agent = read_json(options.file)
    if not isinstance(agent, dict):
        raise ClientError(f'{options.file} must look like {{"name": "...", "model": "..."}}.')
    recorded = agent.get("recorded")
    if isinstance(recorded, dict) and isinstance(recorded.get("file"), str):
        answers = Path(options.file).parent / recorded.pop("file")
        recorded["uploadId"] = server.upload(str(answers))
    agent["workspaceId"] = server.workspace(options.workspace or agent.get("workspaceId"))
    return server.write("/agents", **agent)


@command("skills list", WORKSPACE, example="")
def list_skills(server: Server, options: Options) -> Any:
    """List skills."""
    return server.get("/skills", **server.scope(options.workspace))


@command(
    "skills get", Argument("id", "the skill", metavar="ID", type=identifier), example="SKILL_ID"
)
def get_skill(server: Server, options: Options) -> Any:
    """Show a skill and its versions, newest first."""
    return server.get(f"/skills/{options.id}")


@command(
    "skills upload",
    Argument("path", "a folder, a zip of one, or a SKILL.md", metavar="PATH"),
    Argument("--name", "default: the name in its front matter, else the folder's"),
    Argument("--message", "what changed", metavar="M"),
    WORKSPACE,
    example="skills/refunds",
)
def upload_skill(server: Server, options: Options) -> Any:
    """Create a skill, or add a version to the one of that name."""
    path = options.path
    with TemporaryDirectory() as scratch:
        if Path(path).is_dir():
            path = zip_folder(Path(path).resolve(), Path(scratch))
        upload_id = server.upload(path)
    skill = server.write(
        "/skills",
        uploadId=upload_id,
        name=options.name,
        message=options.message,
        workspaceId=server.workspace(options.workspace),
    )
    outcome = "Saved" if skill["changed"] else "Nothing changed since"
    say(f"{outcome} version {skill['latestVersion']} of {skill['name']}.")
    return skill


def zip_folder(folder: Path, scratch: Path) -> str:
    from zipfile import ZIP_DEFLATED, ZipFile  # It would slow the start of every other command.

    packed = scratch / "skill.zip"
    try:
        if not any(each.name.lower() == "skill.md" for each in folder.iterdir()):
            raise ClientError(f"{folder} has no SKILL.md.")
        with ZipFile(packed, "w", ZIP_DEFLATED, strict_timestamps=False) as zipped:
            for file in _files(folder):
                zipped.write(file, file.relative_to(folder.parent))
    except OSError as error:
        raise ClientError(f"Cannot read {error.filename}: {error.strerror}.") from None
    except UnicodeError:
        raise ClientError(f"A file in {folder} has a name that is not UTF-8.") from None
    return str(packed)


def _files(folder: Path) -> Iterator[Path]:
    """Hidden files and links stay behind: `.env`, or a link's target, may hold a secret."""
    for entry in os.scandir(folder):
        if entry.name.startswith(".") or entry.name in LEFT_OUT:
            continue
        if entry.is_symlink():
            say(f"Left out {entry.path}, which is a link.")
        elif entry.is_dir():
            yield from _files(Path(entry))
        elif entry.is_file():
            yield Path(entry)
