"""The recipes of docs/stacks.md that `init` does not write: a mirror for Maven, and a database in the gate."""

import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from harness import ROOT, task
from parts.small_projects import SMALL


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
    own = site.records("candidate.proposed", task="own")[0]["candidate"]
    assert [record["gate"] for record in site.records("gate.started", candidate=own)] == ["a-tests"]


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
    insert = "echo 'INSERT INTO a VALUES ({});' >> schema.sql"
    ran = site.run(task("good", insert.format(1)), task("bad", insert.format(0), needs=["good"]))
    assert ran.states == {"good": "landed", "bad": "failed"}, ran
    assert "violates check constraint" in site.sordino("inspect", "latest", "bad").out


@pytest.fixture
def maven_mirror():
    """The port of a server that has Debian's Maven repository as /maven-repo."""
    handler = partial(SimpleHTTPRequestHandler, directory="/usr/share")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


@pytest.mark.slow
def test_mavens_step_fetches_from_a_mirror_and_a_task_adds_a_dependency(site, maven_mirror):
    # By a name that is not the loopback's, so that Maven must find the sandbox's proxy.
    url = f"http://mirror.test:{maven_mirror}/maven-repo"
    site.profile(mirrors={"maven": {"url": url, "address": "127.0.0.1"}})
    settings = block_with("mirrorOf").replace("https://mirror.corp.example/maven", url)
    init(site, SMALL["maven"].files | {".mvn/settings.xml": settings, ".mvn/maven.config": block_with("--settings")})
    added = "<groupId>net.jcip</groupId><artifactId>jcip-annotations</artifactId><version>1.0</version>"
    add = f"sed -i 's|</dependencies>|<dependency>{added}</dependency>&|' pom.xml"
    use = "sed -i 's/^/@net.jcip.annotations.Immutable /' src/main/java/Lib.java"
    pin = "sed -i 's|>1.0<|>999<|' pom.xml"
    ran = site.run(task("add", f"{add} && {use}", agent="sh"), task("pin", pin, agent="sh", needs=["add"]))
    assert ran.states == {"add": "landed", "pin": "failed"}, ran
    assert [record["result"] for record in site.records("setup.finished")] == ["passed", "passed", "failed"]
    assert not (site.home / ".m2").exists()
