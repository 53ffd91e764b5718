import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from harness import NOBODY, ROOT, Site
from sample import Sample
from scripted import Scripted
from thawed import Thawed

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=200)
settings.load_profile("seeded")


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.fixture
def thawed(tmp_path):
    return Thawed(tmp_path)


@pytest.fixture
def endpoint():
    with Scripted() as server:
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def public_folder():
    """pytest's own temporary folders are closed to other users."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        yield Path(name)


@pytest.fixture(scope="session")
def install(public_folder):
    """Makes an environment outside the checkout that any user can run, and returns its bin folder."""
    python = Path(sys.executable).resolve()
    if os.getuid() == 0 and not all(folder.stat().st_mode & 0o001 for folder in python.parents):
        python = "/usr/bin/python3"

    def make(name, requirement):
        uv, folder = [sys.executable, "-m", "uv", "-q"], public_folder / name
        subprocess.run([*uv, "venv", "--python", python, folder], check=True)
        options = ["--link-mode=copy", "--compile-bytecode", "-c", ROOT / "wheelhouse/runner.txt"]
        subprocess.run([*uv, "pip", "install", "--python", folder, *options, requirement], check=True)
        return folder / "bin"

    return make


@pytest.fixture(scope="session")
def wheels(public_folder):
    """Each is built from its source distribution, as a packager would."""
    for project in (ROOT, ROOT / "verifier"):
        subprocess.run([sys.executable, "-m", "uv", "-q", "build", project, "-o", public_folder / "dist"], check=True)
    return {path.name.split("-")[0]: path for path in (public_folder / "dist").glob("*.whl")}


@pytest.fixture(scope="session")
def installed(install, wheels):
    return install("runner", wheels["sordino"])


@pytest.fixture
def ordinary_site(public_folder, installed):
    """The wheel, run by a user who is not root."""
    folder = Path(tempfile.mkdtemp(dir=public_folder))
    yield Site(folder, installed, NOBODY if os.getuid() == 0 else None)
    shutil.rmtree(folder)


@pytest.fixture(params=["site", "ordinary_site"])
def any_site(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    return Sample(tmp_path_factory.mktemp("sample"))
