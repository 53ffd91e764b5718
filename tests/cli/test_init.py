"""`init`, `keys` and `doctor`. The gates that `init` proposes are run with each language's real tools."""

import os
import shutil
from pathlib import Path

import pytest
import yaml

from harness import BIN, SHELL, task

PROJECTS = {
    "python": (
        {
            "pyproject.toml": "[tool.ruff]\n[tool.mypy]\n",
            "lib.py": "VALUE = 1\n",
            "test_lib.py": "import lib\n\n\ndef test_it():\n    assert lib.VALUE == 1\n",
        },
        {"tests": "python3 -m pytest -q", "lint": "ruff check .", "types": "mypy ."},
        "lib.py",
    ),
    "node": (
        {
            "package.json": '\ufeff{"scripts": {"test": "node test.js", "lint": "node --check lib.js"}}',
            ".gitignore": "node_modules\n",
            "lib.js": "exports.VALUE = 1\n",
            "test.js": "require('assert').equal(require('./lib').VALUE, require('dependency'))\n",
            "node_modules/dependency/index.js": "module.exports = 1\n",
        },
        {"tests": "CI=true npm test", "lint": "npm run lint"},
        "lib.js",
    ),
    "go": (
        {
            "go.mod": "module lib\n\ngo 1.18\n",
            "lib.go": "package lib\n\nconst VALUE = 1\n",
            "lib_test.go": 'package lib\nimport "testing"\nfunc TestIt(t *testing.T) { if VALUE != 1 { t.Fail() } }\n',
        },
        {"tests": "go test ./...", "lint": "go vet ./..."},
        "lib.go",
    ),
    "rust": (
        {
            "Cargo.toml": '[package]\nname = "lib"\nversion = "0.1.0"\nedition = "2021"\n',
            "src/lib.rs": "pub const VALUE: i32 = 1;\n#[test]\nfn it() { assert_eq!(VALUE, 1); }\n",
        },
        {"tests": "cargo test --offline"},
        "src/lib.rs",
    ),
}


@pytest.mark.parametrize("language", PROJECTS)
@pytest.mark.slow
def test_the_proposed_gates_pass_a_good_change_and_stop_a_bad_one(site, language):
    files, expected, source = PROJECTS[language]
    site.env["PATH"] = f"{BIN}:{os.environ['PATH']}"
    site.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
    (site.repo / "sordino.yaml").unlink()
    site.write(files)
    site.git("add", ".")
    site.git("commit", "-qm", "a project")
    proposed = site.sordino("init", "--json").json["gates"]
    clippy = {"lint": "cargo clippy --offline"} if language == "rust" and shutil.which("cargo-clippy") else {}
    assert proposed == expected | clippy
    site.configure(**yaml.safe_load(site.read("sordino.yaml")), agents={"shell": SHELL}, trust=False)
    ran = site.run(task("good", "touch NOTES"), task("bad", f"sed -i 's/= 1/= 2/' {source}", needs=["good"]))
    assert (ran.states, ran.json["failing_on_base"]) == ({"good": "landed", "bad": "failed"}, []), ran
    assert ran.task("bad")["reason"].startswith("gate tests failed")


def test_init_writes_a_config_that_runs_and_never_overwrites_one(site, endpoint):
    (site.repo / "sordino.yaml").unlink()
    site.write({"package.json": "{broken"})
    first = site.sordino("init", "--endpoint", endpoint.url, "--model", "scripted")
    assert "package.json is not a JSON object" in first.out
    endpoint.script = lambda x: x.say("```sh\ntouch a\n```" if len(x.body["messages"]) == 2 else "Done.")
    assert site.run(task("a", "make a")).code == 0
    written = site.read("sordino.yaml")
    assert site.sordino("init", "--json").json["created"] is False
    assert site.sordino("init", "--endpoint", endpoint.url, "--model", "other").code == 2
    assert site.read("sordino.yaml") == written


def test_keys_are_made_on_first_use_for_their_owner_alone(site):
    del site.env["SORDINO_HOME"]
    site.env["XDG_STATE_HOME"], site.state = str(site.folder / "xdg"), site.folder / "xdg/sordino"
    printed = site.sordino("keys", "public").out
    assert printed == site.key + "\n" == site.sordino("keys", "public").out
    saved = site.folder / "hmac"
    assert [site.sordino("keys", "hmac", "-o", saved).code for _ in range(2)] == [0, 0]
    assert len(bytes.fromhex(saved.read_text())) == 32
    assert {path.stat().st_mode & 0o777 for path in [saved, *site.state.glob("keys/*")]} == {0o600}
    assert site.state.stat().st_mode & 0o777 == 0o700
    assert (site.sordino("keys", "hmac", "-o", "README").code, site.read("README")) == (2, "start\n")


def test_export_overwrites_nothing_but_a_pack(site):
    assert "no log" in site.sordino("export", "-o", "pack.zip").err
    site.sordino("keys", "public")
    site.git("archive", "-o", "source.zip", "HEAD")
    (site.repo / "link").symlink_to("nowhere")
    assert site.sordino("keys", "hmac", "-o", "link").code == 2
    for target in ("README", "source.zip", "link", site.state / "pack.zip", "absent/pack.zip", "."):
        assert site.sordino("export", "-o", target).code == 2
    assert (site.read("README"), site.records("seal")) == ("start\n", [])
    assert [site.sordino("export", "-o", "pack.zip").code for _ in range(2)] == [0, 0]
    assert site.verify(site.repo / "pack.zip").code == 0


def test_doctor_names_each_part_that_does_not_work(site, endpoint):
    assert site.sordino("doctor", "--json", cwd=site.home).json["ok"] is True
    site.env["KEY"] = "wrong"
    endpoints = endpoint.config() | {"locked": endpoint.config(api_key_env="KEY")["local"]}
    agents = {"shell": SHELL, "absent": {"command": ["nonesuch"]}}
    site.configure(endpoints=endpoints, agents=agents, gates={"fine": "cd . && true", "lost": "X=1 nonesuch"})
    ran = site.sordino("doctor", "--json")
    failed = [check["name"] for check in ran.json["checks"] if not check["ok"]]
    assert (ran.code, failed) == (2, ["endpoint locked", "agent absent", "gate lost"])


def test_init_makes_no_mount_of_a_link_that_came_with_the_clone(site):
    (site.repo / "sordino.yaml").unlink()
    (site.repo / "node_modules").symlink_to(site.signals)
    site.git("add", "node_modules")
    site.commit({"package.json": "{}"})
    assert site.sordino("init").code == 0
    assert ("mounts" in site.read("sordino.yaml"), site.records("trust.granted")) == (False, [])


def test_a_proposed_gate_whose_tool_is_missing_is_pointed_out(site):
    site.commit({"test_a.py": "", "mypy.ini": ""})
    site.write({".venv/pyvenv.cfg": "", ".venv/lib/python3.11/site-packages/mypy/__init__.py": ""})
    (site.repo / "sordino.yaml").unlink()
    said = site.sordino("init").out
    assert (".venv/bin/python does not seem to have pytest" in said, "have mypy" in said) == (True, False)
