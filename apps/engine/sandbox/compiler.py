"""A process that builds the guest into a component and compiles that to machine code."""

import os
import shutil
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from wasmtime import Config, Engine
from wasmtime.component import Component

WORLD = """
package evals:sandbox;
world sandbox {
    export run: func(request: string) -> string;
}
"""
ENTRY = """
from _harness.main import WitWorld
from _harness.snapshot import fill
fill({libraries!r})
"""


def make_engine() -> Engine:
    config = Config()
    # The default is too small for recursion that passes through C, as with `functools.cache`.
    config.max_wasm_stack = 2_000_000
    return Engine(config)


def build(target: Path, libraries: list[str]) -> None:
    folder = target.parent
    sources = folder / "sources"
    bytecode = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(__file__).parent / "guest", sources / "_harness", ignore=bytecode)
    for name in libraries:
        spec = find_spec(name)
        if spec is None or spec.origin is None:
            raise ModuleNotFoundError(name)
        shutil.copytree(Path(spec.origin).parent, sources / name, ignore=bytecode)
    (sources / "_entry.py").write_text(ENTRY.format(libraries=libraries))
    (folder / "world.wit").write_text(WORLD)

    # componentize-py adds the environment's packages to the guest's path. With an empty one,
    # what else is installed cannot change the build.
    (folder / "empty" / "lib" / "site-packages").mkdir(parents=True)
    os.environ["VIRTUAL_ENV"] = str(folder / "empty")
    sys.argv = ["componentize-py", "-d", str(folder / "world.wit"), "-w", "sandbox"]
    sys.argv += ["componentize", "_entry", "-p", str(sources), "-o", str(folder / "guest.wasm")]
    import_module("componentize_py").script()

    with target.open("wb") as file:
        file.write(Component.from_file(make_engine(), folder / "guest.wasm").serialize())
        file.flush()
        os.fsync(file.fileno())


if __name__ == "__main__":
    build(Path(sys.argv[1]), sys.argv[2:])
