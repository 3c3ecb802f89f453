import json
import shutil
from pathlib import Path

import pytest

VERSION_1 = Path(__file__).with_name("version_1")


@pytest.fixture
def release(tmp_path):
    """A writable copy of the files that release 0.1.0 wrote."""
    return Path(shutil.copytree(VERSION_1, tmp_path / "release"))


@pytest.fixture(scope="session")
def expected():
    return json.loads((VERSION_1 / "expected.json").read_text())
