"""Tools over the folders that one agent or judge may see, and nothing else."""

import posixpath
from collections.abc import Awaitable, Callable, Collection
from typing import Any

from apps.core.stored_files import file_name
from apps.core.text import storable
from apps.engine.files import Folder
from apps.engine.prompts import Result
from apps.engine.sandbox import api as sandbox
from apps.engine.tools.documents import read_document
from apps.engine.tools.loop import LONGEST_RESULT, Tool

PAGE = LONGEST_RESULT - 200
MOST_OUTPUT_FILES = 100
PYTHON_SECONDS = 30


class Workbench:
    def __init__(self, folders: dict[str, Folder], *, writes_output: bool) -> None:
        self.folders, self.writes_output = {"output": {}, **folders}, writes_output

    def tools(self, allowed: Collection[str]) -> list[Tool]:
        places = ", ".join(f"/{name}" for name in self.folders)
        kept = " Files that it writes to /output are kept." if self.writes_output else ""
        offered = {
            "read_files": [
                _tool("list_files", f"Lists the files in {places}.", self._list),
                _tool(
                    "read_file",
                    "Opens a text, CSV, xlsx, PDF or image file by its full path. "
                    "For a long text, `offset` says at which character to start.",
                    self._read,
                    "path",
                    offset={"type": "integer"},
                ),
            ],
            "write_files": [
                _tool(
                    "write_file", "Writes a text file to /output.", self._write, "name", "content"
                )
            ],
            "python": [
                _tool(
                    "run_python",
                    "Runs a Python script and returns what it prints. It has the standard library, "
                    f"openpyxl, pypdf and the files in {places}, and no network. Each starts "
                    f"afresh and has {PYTHON_SECONDS} seconds.{kept}",
                    self._python,
                    "code",
                )
            ],
        }
        return [tool for name, tools in offered.items() if name in allowed for tool in tools]

    def listing(self) -> str:
        return "\n".join(
            f"/{folder}/{name} ({len(content):,} bytes)"
            for folder, files in self.folders.items()
            for name, content in files.items()
        )

    async def _list(self, _: dict[str, Any]) -> Result:
        return Result(self.listing() or "There are no files.")

    async def _read(self, arguments: dict[str, Any]) -> Result:
        path = posixpath.normpath(arguments["path"]).lstrip("/")
        folder, _, name = path.partition("/")
        if (content := self.folders.get(folder, {}).get(name)) is None:
            return Result(
                f"There is no file /{path}. The files are:\n{self.listing()}", failed=True
            )
        result, offset = await read_document(name, content), arguments.get("offset")
        start = max(offset, 0) if isinstance(offset, int) else 0
        rest = len(result.text) - start - PAGE
        more = f"\n[{rest:,} more characters, from offset {start + PAGE}.]" if rest > 0 else ""
        return result._replace(text=result.text[start : start + PAGE] + more)

    async def _write(self, arguments: dict[str, Any]) -> Result:
        name = file_name(arguments["name"])
        if any(each.startswith(f"{name}/") for each in self.folders["output"]):
            return Result(f"/output/{name} is a folder.", failed=True)
        output = self.folders["output"] | {name: arguments["content"].encode()}
        return self._keep(output) or Result(f"Wrote /output/{name}.")

    async def _python(self, arguments: dict[str, Any]) -> Result:
        limits = sandbox.Limits(seconds=PYTHON_SECONDS, printed_characters=PAGE // 2)
        ran = await sandbox.run_script(
            arguments["code"], self.folders, limits, writes_output=self.writes_output
        )
        if self.writes_output and (refusal := self._keep(ran.output_files)):
            return refusal
        text = "\n".join(filter(None, (ran.printed, ran.error)))
        return Result(text or "It printed nothing.", failed=bool(ran.error))

    def _keep(self, output: Folder) -> Result | None:
        if len(output) > MOST_OUTPUT_FILES:
            return Result(f"/output holds at most {MOST_OUTPUT_FILES} files.", failed=True)
        self.folders["output"] = output
        return None


def _tool(
    name: str,
    description: str,
    action: Callable[[dict[str, Any]], Awaitable[Result]],
    *texts: str,
    **optional: Any,
) -> Tool:
    async def run(arguments: dict[str, Any]) -> Result:
        if missing := [each for each in texts if not isinstance(arguments.get(each), str)]:
            return Result(f"Give {' and '.join(missing)} as text.", failed=True)
        return await action(arguments | {each: storable(arguments[each]) for each in texts})

    properties = {each: {"type": "string"} for each in texts} | optional
    schema = {"type": "object", "properties": properties, "required": list(texts)}
    return Tool(name, description, schema, run)
