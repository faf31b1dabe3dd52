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
    id_or_name,
    read_object,
    say,
)
from evals_site.client.downloads import save_download

if TYPE_CHECKING:
    from evals_site.client.connection import Server

AGENT = Argument("id", "the agent", metavar="ID", type=id_or_name("agent"))
SKILL = Argument("id", "the skill", metavar="ID", type=id_or_name("skill"))
FILE = Argument("--file", "the agent as JSON; - for standard input", required=True)
# `get` prints these too, and what it prints can be edited and sent back.
READ_ONLY = ("id", "addressesWithHeaders", "createdAt")
LEFT_OUT = ("__pycache__", "node_modules")


@command("agents list", WORKSPACE, example="")
def list_agents(server: Server, options: Options) -> Any:
    """List agents."""
    return server.get("/agents", **server.scope(options.workspace))


@command("agents get", AGENT, example="AGENT_ID > agent.json")
def get_agent(server: Server, options: Options) -> Any:
    """Show an agent, without its secret headers."""
    return server.get(f"/agents/{options.id}")


def _read(server: Server, path: str) -> dict[str, Any]:
    agent = read_object(path, '"name": "...", "model": "..."')
    if isinstance(recorded := agent.get("recorded"), dict):
        if isinstance(recorded.get("file"), str):
            recorded["uploadId"] = server.upload(str(Path(path).parent / recorded.pop("file")))
        agent["recorded"] = {k: v for k, v in recorded.items() if k not in ("fileId", "fileName")}
    if isinstance(servers := agent.get("mcpServers"), list):
        agent["mcpServers"] = [{"url": each} if isinstance(each, str) else each for each in servers]
    return {name: value for name, value in agent.items() if name not in READ_ONLY}


@command("agents create", FILE, WORKSPACE, example="--file agent.json")
def create_agent(server: Server, options: Options) -> Any:
    """Create a built-in, endpoint or recorded agent."""
    agent = _read(server, options.file)
    agent["workspaceId"] = server.workspace(options.workspace or agent.get("workspaceId"))
    return server.write("/agents", **agent)


@command("agents update", AGENT, FILE, example="AGENT_ID --file agent.json")
def update_agent(server: Server, options: Options) -> Any:
    """Replace an agent's setup. Headers that the file leaves out are kept."""
    return server.write(f"/agents/{options.id}", "PUT", **_read(server, options.file))


@command("agents delete", AGENT, example="AGENT_ID")
def archive_agent(server: Server, options: Options) -> Any:
    """Archive an agent. Past runs stay."""
    return server.write(f"/agents/{options.id}", "DELETE")


@command("skills list", WORKSPACE, example="")
def list_skills(server: Server, options: Options) -> Any:
    """List skills."""
    return server.get("/skills", **server.scope(options.workspace))


@command("skills get", SKILL, example="SKILL_ID")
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


@command(
    "skills download",
    Argument("id", "such as refunds@latest", metavar="VERSION", type=id_or_name("skill-version")),
    Argument("--output", "the zip file to write", metavar="FILE", required=True),
    example="refunds@2 --output refunds.zip",
)
def download_skill(server: Server, options: Options) -> Any:
    """Write a version of a skill to a zip file."""
    size = save_download(server, f"/skill-versions/{options.id}/zip", Path(options.output))
    return {"file": options.output, "bytes": size}


@command("skills delete", SKILL, example="SKILL_ID")
def archive_skill(server: Server, options: Options) -> Any:
    """Archive a skill. Agents stop using it, and past runs stay."""
    return server.write(f"/skills/{options.id}", "DELETE")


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
