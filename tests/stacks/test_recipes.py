"""The recipes of docs/stacks.md that `init` does not write: a mirror for Maven, and a database in the gate."""

import re
from pathlib import Path

import pytest
import yaml

from harness import ROOT, task
from parts.small_projects import SMALL
from scripted import Scripted

MAVEN_REPOSITORY = Path("/usr/share/maven-repo")


def block_with(word):
    blocks = re.findall(r"^```\w+\n(.*?)^```", (ROOT / "docs/stacks.md").read_text(), re.S | re.M)
    (block,) = (block for block in blocks if word in block)
    return block


def init(site, files):
    (site.repo / "sordino.yaml").unlink()
    site.commit(files)
    assert site.sordino("init").code == 0


def test_in_a_monorepo_a_change_to_shared_code_runs_every_gate(site):
    makefile = "test:\n\tgrep -q good own && grep -q good ../shared/common\n"
    files = {f"{name}/{file}": text for name in "ab" for file, text in {"Makefile": makefile, "own": "good"}.items()}
    init(site, files | {"shared/common": "good"})
    tasks = [
        task("own", "echo >> a/own", agent="sh"),
        task("shared", "echo > shared/common", agent="sh", needs=["own"]),
    ]
    ran = site.run(*tasks)
    assert ran.states == {"own": "landed", "shared": "failed"}, ran
    assert "b-tests" in str(site.records("task.landed")[0]["caveats"]["skipped_gates"])


def test_cached_bytecode_never_stands_for_a_file_of_the_same_size(site):
    """Each task rewrites the module as soon as the last has landed, mostly within the same second."""
    check = "PYTHONPYCACHEPREFIX=~/.cache/bytecode python3 -S -c 'import m; assert repr(m.V) in open(\"m.py\").read()'"
    site.commit({"m.py": "V = 0\n"})
    site.configure(gates=[{"name": "tests", "run": check, "caches": ["~/.cache/bytecode"]}])
    tasks = [task(f"t{n}", f"echo 'V = {n}' > m.py", needs=[f"t{n - 1}"] * (n > 1)) for n in (1, 2, 3)]
    ran = site.run(*tasks)
    assert set(ran.states.values()) == {"landed"}, ran
    assert "cache" in site.records("gate.finished")[-1]["environment"]


@pytest.mark.slow
def test_a_gate_can_start_its_own_postgresql(site):
    (gate,) = yaml.safe_load(block_with("initdb"))["gates"]
    gate["run"] = gate["run"].replace("python3 -m pytest -q", "psql -v ON_ERROR_STOP=1 -f schema.sql")
    site.commit({"schema.sql": "CREATE TABLE a (n int CHECK (n > 0));\n"})
    site.configure(gates=[gate])
    ran = site.run(
        *(
            task(name, f"echo 'INSERT INTO a VALUES ({n});' > {name}; cat {name} >> schema.sql")
            for name, n in [("good", 1), ("bad", 0)]
        ),
        jobs=1,
    )
    assert ran.states == {"good": "landed", "bad": "failed"}, ran
    assert "violates check constraint" in site.sordino("inspect", "latest", "bad").out


class MavenFiles(dict):
    """Debian's Maven repository, as the files of a mirror."""

    def __init__(self):
        files = (path for path in MAVEN_REPOSITORY.rglob("*") if path.is_file())
        super().__init__({f"/m/{path.relative_to(MAVEN_REPOSITORY)}": path.read_bytes() for path in files})


@pytest.mark.slow
def test_mavens_step_fetches_from_a_mirror_and_a_task_adds_a_dependency(site):
    added = "<groupId>net.jcip</groupId><artifactId>jcip-annotations</artifactId><version>1.0</version>"
    with Scripted() as mirror:
        mirror.files = MavenFiles()
        # By a name that is not the loopback's, so that Maven must find the sandbox's proxy.
        url = mirror.url.replace("127.0.0.1", "mirror.test") + "/m"
        site.profile(mirrors={"maven": {"url": url, "address": "127.0.0.1"}})
        settings = block_with("mirrorOf").replace("https://mirror.corp.example/maven", url)
        init(
            site, SMALL["maven"].files | {".mvn/settings.xml": settings, ".mvn/maven.config": block_with("--settings")}
        )
        add = f"sed -i 's|</dependencies>|<dependency>{added}</dependency>&|' pom.xml"
        use = "sed -i 's/^/@net.jcip.annotations.Immutable /' src/main/java/Lib.java"
        pin = "sed -i 's|>1.0<|>999<|' pom.xml"
        ran = site.run(task("add", f"{add} && {use}", agent="sh"), task("pin", pin, agent="sh", needs=["add"]))
    assert ran.states == {"add": "landed", "pin": "failed"}, ran
    assert [record["result"] for record in site.records("setup.finished")] == ["passed", "passed", "failed"]
    assert not (site.home / ".m2").exists()
