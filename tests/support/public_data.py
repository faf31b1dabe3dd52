import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
FOLDER = Path(os.environ.get("PUBLIC_TEST_DATA") or ROOT.parent / "shared" / "data")


def public_file(name):
    if not (FOLDER / name).exists():
        pytest.skip(f"{name} is public data that the project does not hold; see PUBLIC_TEST_DATA")
    return FOLDER / name
