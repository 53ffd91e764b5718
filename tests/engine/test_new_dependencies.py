"""A task adds a dependency and lands, with real pip, uv and npm, against a mirror that the test serves."""

import io
import json
import subprocess
import sys
import tarfile
import zipfile
from base64 import b64encode
from hashlib import sha512

import pytest

from harness import BIN, task
from scripted import Scripted


def python_index(*names):
    files = {}
    for name in names:
        wheel = io.BytesIO()
        with zipfile.ZipFile(wheel, "w") as archive:
            archive.writestr(f"{name}.py", "VALUE = 1\n")
            archive.writestr(f"{name}-1.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
            archive.writestr(
                f"{name}-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
            )
            archive.writestr(f"{name}-1.dist-info/RECORD", "")
        file = f"{name}-1-py3-none-any.whl"
        files |= {f"/m/simple/{name}/": f'<a href="/m/{file}">{file}</a>'.encode(), f"/m/{file}": wheel.getvalue()}
    return files


def npm_index(url, *names):
    files = {}
    for name in names:
        packed = io.BytesIO()
        manifest = {"name": name, "version": "1.0.0"}
        with tarfile.open(fileobj=packed, mode="w:gz") as archive:
            for path, text in {"package.json": json.dumps(manifest), "index.js": "module.exports = 1\n"}.items():
                member = tarfile.TarInfo(f"package/{path}")
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
        integrity = "sha512-" + b64encode(sha512(packed.getvalue()).digest()).decode()
        version = manifest | {"dist": {"tarball": f"{url}/m/{name}.tgz", "integrity": integrity}}
        listing = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
        files |= {f"/m/{name}": json.dumps(listing).encode(), f"/m/{name}.tgz": packed.getvalue()}
    return files


def state_of(site, folder):
    """The name, size and change time of all that the developer has installed, and of their home."""
    command = ["find", site.repo / folder, site.home, "-printf", r"%p %s %C@\n"]
    return subprocess.run(command, capture_output=True, check=True).stdout


def adds_a_dependency(site, folder, add, pin):
    installed = state_of(site, folder)
    ran = site.run(task("add", add), task("pin", pin, needs=["add"]), task("next", "touch next", needs=["add"]))
    assert ran.states == {"add": "landed", "pin": "failed", "next": "landed"}, ran
    assert ran.task("pin")["cause"] == "setup_failed"
    assert [record["result"] for record in site.records("setup.finished")] == ["passed", "passed", "failed"]
    assert site.records("mirror.reached", setup=2) and not site.records("gate.rechecked")
    assert state_of(site, folder) == installed


@pytest.mark.parametrize("tool", ["uv", pytest.param("pip", marks=pytest.mark.slow)])
def test_in_python(site, tool):
    test = "import unittest, rates\nclass T(unittest.TestCase):\n    def test(self): assert rates.VALUE == 1\n"
    files = {"test_rates.py": test, "rates.py": "from first import VALUE\n", ".gitignore": ".venv\n"}
    with Scripted("127.0.0.2") as mirror:
        mirror.files = python_index("first", "second")
        env = dict.fromkeys(["PIP_INDEX_URL", "UV_DEFAULT_INDEX"], f"{mirror.url}/m/simple")
        site.env |= env
        site.profile(mirrors={"python": {"url": f"{mirror.url}/m"}}, env=env)
        if tool == "uv":
            site.env["PATH"] += f":{BIN}"
            project = '[project]\nname = "rates"\nversion = "1"\nrequires-python = ">=3.9"\ndependencies = ["first"]\n'
            site.write({"pyproject.toml": project})
            assert site.call("uv", "sync").code == 0
            files |= {name: site.read(name) for name in ("pyproject.toml", "uv.lock")}
            step = {"run": "uv sync --locked", "inputs": ["pyproject.toml", "uv.lock"], "outputs": [".venv"]}
            add, manifest = "uv add second", "pyproject.toml"
        else:
            files["requirements.txt"] = "first\n"
            install = f"{sys._base_executable} -m venv .venv && .venv/bin/pip install -r requirements.txt"
            site.write(files)
            assert site.call("sh", "-c", install).code == 0
            step = {"run": install, "inputs": ["requirements.txt"], "outputs": [".venv"]}
            add, manifest = "pip install second && echo second >> requirements.txt", "requirements.txt"
        site.commit(files)
        site.configure(setup=[step], gates={"tests": "python -m unittest"})
        assert site.sordino("init", "--trust").code == 0
        add += " && echo 'from second import VALUE' > rates.py && python -m unittest"
        adds_a_dependency(site, ".venv", add, f"sed -i s/first/first==999/ {manifest}")


@pytest.mark.slow
def test_in_node(site):
    package = {"name": "rates", "version": "1.0.0", "scripts": {"test": "node test.js"}}
    test = "require('assert').equal(require('./rates.js'), 1)\n"
    files = {"test.js": test, "rates.js": "module.exports = require('first')\n", ".gitignore": "node_modules\n"}
    with Scripted("127.0.0.2") as mirror:
        mirror.files = npm_index(mirror.url, "first", "second")
        env = {"npm_config_registry": f"{mirror.url}/m/"}
        site.env |= env | {"npm_config_update_notifier": "false", "npm_config_audit": "false"}
        site.profile(mirrors={"npm": {"url": f"{mirror.url}/m"}}, env=env)
        site.write({"package.json": json.dumps(package)})
        assert site.call("npm", "install", "first").code == 0
        site.commit(files | {name: site.read(name) for name in ("package.json", "package-lock.json")})
        step = {"run": "npm ci", "inputs": ["package.json", "package-lock.json"], "outputs": ["node_modules"]}
        site.configure(setup=[step], gates={"tests": "npm test"})
        add = "npm install second && sed -i s/first/second/ rates.js && npm test"
        adds_a_dependency(site, "node_modules", add, """sed -i 's/"first": *"[^"]*"/"first": "999"/' package.json""")
