"""Cases in which an environment could make a broken change pass, or show or change what is the user's."""

import sys
import tarfile
from pathlib import Path

import pytest

import layered
from harness import task, wait_for
from sordino.engine.environments.virtual_environments import shadowed_sources
from sordino.sandbox.cluster.sent_layers import pack_layer
from sordino.sandbox.launcher import Layer
from sordino.sandbox.layers.build_caches import _needs_clean_build


def virtual_environment(site, folder):
    assert site.call("python3", "-m", "venv", "--without-pip", folder).code == 0
    return next(folder.glob("lib/*/site-packages"))


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def test_a_changed_build_file_is_gated_with_nothing_built(site):
    makefile = "WORD = good\nall: out/word\n\t@grep good out/word\nout/word:\n\t@echo $(WORD) > $@\n"
    site.commit({"Makefile": makefile})
    site.configure(gates=[{"name": "g", "run": "make -s", "caches": ["out"]}])
    assert site.sordino("check").code == 0
    assert site.run(task("a", "sed -i '1s/good/bad/' Makefile")).task("a")["cause"] == "gate_failed"


def test_a_copy_of_the_project_that_came_from_a_wheel_does_not_hide_the_change(site):
    site.commit({"pyproject.toml": "", "src/pay/__init__.py": "RATE = 1\n"})
    script(virtual_environment(site, site.repo / ".venv") / "pay/__init__.py", "RATE = 1\n")
    site.configure(gates={"g": "python -c 'import pay; assert pay.RATE == 1'"})
    ran = site.run(task("a", "touch a"), task("breaks", "echo 'RATE = 2' > src/pay/__init__.py"))
    assert ran.states == {"a": "landed", "breaks": "failed"}, ran


def test_a_manifest_counts_for_each_gate_that_leads_to_it(site):
    manifests = ("docs/requirements.txt", "lib/requirements.txt", "app/requirements.txt")
    site.commit({**dict.fromkeys(manifests, "six\n"), "docs/run.py": "", "app/run.py": ""})
    gates = [
        {"name": "docs", "run": "python3 run.py", "cwd": "docs"},
        {"name": "app", "run": "python3 run.py", "cwd": "app", "paths": ["app/**", "lib/**"]},
    ]
    site.configure(gates=gates)
    ran = site.run(task("pin", "sed -i s/six/six==999/ docs/requirements.txt lib/requirements.txt"))
    stale = {record["gate"]: record.get("stale") for record in site.records("gate.finished")}
    assert (ran.code, stale) == (3, {"docs": [manifests[0]], "app": [manifests[1]]}), ran


def test_an_outdated_installation_serves_again_only_when_that_one_is_installed_again(site):
    site.commit({f"{name}/package.json": '{"dependencies": {"left": "1"}}' for name in "ab"})
    site.write({"a/node_modules/by": "user", "b/node_modules/by": "user"})
    make = "mkdir node_modules && echo step > node_modules/by"
    steps = [{"run": make, "cwd": p, "inputs": [f"{p}/package.json"], "outputs": [f"{p}/node_modules"]} for p in "ab"]
    site.configure(setup=steps, gates={"g": "true"}, mounts=[str(site.signals)])
    assert site.run(task("upgrade", "sed -i s/1/2/ a/package.json")).code == 0

    # Neither installing the other project nor a commit during the run says anything of this one.
    site.write({"b/node_modules/.package-lock.json": "{}"})
    runner = site.launch(task("later", f"{site.until('go')}; touch later"))
    wait_for(lambda: site.records("attempt.started", task="later"))
    site.commit({"notes": ""})
    site.signal("go")
    ran = site.checked(runner)
    gated = site.records("gate.finished", run=ran.json["run"])
    assert [[key is None for key in each["environment"]["steps"]] for each in gated] == [[False, True]] * 2


@pytest.mark.slow
def test_with_no_sandbox_a_gate_tests_the_change_and_the_users_folders_stay_as_they_are(site):
    site.profile(sandbox={"backend": "none"}, extends="connected")
    site.commit({"pyproject.toml": "", "pom.xml": "", "src/rates.py": "RATE = 1\n"})
    environment = site.folder / "environment"
    site.env["UV_PROJECT_ENVIRONMENT"] = str(environment)
    script(virtual_environment(site, environment) / "editable.pth", f"{site.repo}/src\n")
    install = "import sys; open(sys.prefix + '/installed', 'w')"
    script(environment / "bin/install-it", f"#!{environment}/bin/python\n{install}")
    script(site.home / ".m2/repository/old", "")
    site.configure(gates={"g": "python -c 'import rates; assert rates.RATE == 1'"})
    ran = site.run(
        task("a", "install-it && mv ~/.m2/repository/old ~/.m2/repository/new && touch a"),
        task("breaks", "echo 'RATE = 2' > src/rates.py"),
    )
    assert ran.states == {"a": "landed", "breaks": "failed"}, ran
    assert [(environment / "installed").exists(), (site.home / ".m2/repository/old").exists()] == [False, True]


@pytest.mark.slow
def test_with_no_sandbox_what_steps_built_works_in_another_workspace(site):
    site.profile(sandbox={"backend": "none"}, extends="connected")
    tool = 'printf "#!$PWD/.venv/bin/python\\nimport rates; assert rates.RATE == 1" > .venv/bin/tool'
    link = 'echo "$PWD/src" > "$(echo .venv/lib/*/site-packages)/editable.pth"'
    make = f"python3 -m venv --without-pip .venv && {tool} && chmod +x .venv/bin/tool && {link}"
    site.commit({"src/rates.py": "RATE = 1\n"})
    site.configure(setup=[{"run": run, "outputs": [".venv"]} for run in (make, "tool")], gates={"g": "tool"})
    ran = site.run(task("a", "touch a"), task("breaks", "echo 'RATE = 22' > src/rates.py"))
    assert (ran.states["a"], ran.task("breaks")["cause"]) == ("landed", "gate_failed"), ran


@pytest.mark.parametrize("overlays", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_sandbox_reads_no_logged_variables_and_no_folder_that_is_not_an_installation(site, overlays):
    if not overlays:
        layered.without_overlays(site)
    site.commit({"tox.ini": "", "go.mod": ""})
    site.env["GOROOT"] = str(site.home / "go")  # A common mistake for GOPATH.
    secrets = [site.repo / ".tox/py/log/1.log", site.repo / ".venv/bin/postactivate", site.home / "go/src/other/key"]
    for path in secrets:
        script(path, "secret\n")
    site.write({".tox/py/pyvenv.cfg": "", ".venv/pyvenv.cfg": ""})
    ran = site.run(task("a", f"cat {' '.join(map(str, secrets))} > seen; touch .tox/py/log/2.log"))
    assert (ran.code, site.read("seen")) == (0, ""), ran


def test_an_endpoints_key_in_an_installed_environment_is_refused(site, endpoint):
    site.write({".venv/pyvenv.cfg": "", ".venv/client.pem": ""})
    url = endpoint.url.replace("http:", "https:")
    site.configure(endpoints={"own": {"url": url, "model": "m", "client_cert": str(site.repo / ".venv/client.pem")}})
    ran = site.run(task("a", "cp .venv/client.pem stolen"))
    assert (ran.code, "would expose the key" in ran.err, endpoint.fetched, endpoint.seen) == (2, True, [], []), ran


@pytest.mark.slow
def test_a_cache_that_the_config_has_moved_and_mounted_is_the_one_that_gates_see(site):
    script(site.home / ".cache/pre-commit/which", "usual")
    script(site.folder / "hooks/which", "configured")
    script(site.folder / "bin/pre-commit", '#!/bin/sh\ngrep configured "$PRE_COMMIT_HOME/which"')
    site.env["PATH"] += f":{site.folder}/bin"
    hooks = str(site.folder / "hooks")
    site.configure(gates={"g": "pre-commit"}, mounts=[hooks], env={"PRE_COMMIT_HOME": hooks})
    assert site.sordino("check").code == 0


@pytest.mark.slow
def test_sordino_runs_from_a_copied_python_in_the_projects_own_environment(site):
    environment = site.repo / ".venv"
    assert site.call(sys.executable, "-m", "venv", "--without-pip", "--copies", environment).code == 0
    ours = next(Path(sys.prefix).glob("lib/*/site-packages"))
    script(next(environment.glob("lib/*/site-packages")) / "ours.pth", f"import site; site.addsitedir({str(ours)!r})")
    site.configure(gates={"g": "true"})
    ran = site.call(environment / "bin/python", site.bin / "sordino", "check")
    assert ran.code == 0, ran


def test_a_build_cache_serves_a_change_of_sources_and_no_change_of_build_files():
    earlier = {"a.c": ("1", 0), "lib/rules.mk": ("1", 0)}
    changes = ["a.c", "new.c", "lib/rules.mk", "GNUmakefile", "lib/CMakeLists.txt"]
    assert [_needs_clean_build(earlier, earlier | {path: ("2", 0)}) for path in changes] == [False] * 2 + [True] * 3


def test_only_a_real_copy_puts_the_sources_on_pythons_path(tmp_path):
    packages = tmp_path / ".venv/lib/python3.11/site-packages"
    for name in ("tests/__init__.py", "corp/other/__init__.py"):
        script(packages / name, "")
    for name in ("tests/__init__.py", "src/corp/pay/__init__.py"):
        script(tmp_path / name, "")
    assert shadowed_sources(tmp_path / ".venv", tmp_path, "") == []
    script(packages / "corp/pay/__init__.py", "")
    assert shadowed_sources(tmp_path / ".venv", tmp_path, "") == [tmp_path / "src"]


def test_a_worker_is_not_sent_what_a_layer_hides(tmp_path):
    for name in ("py/log/1.log", "py/pip.conf", "py/pyvenv.cfg"):
        script(tmp_path / name, "")
    layer = Layer(str(tmp_path), "/x", hidden=("*/log", "*/pip.conf"))
    with pack_layer(layer) as packed, tarfile.open(fileobj=packed) as archive:
        assert archive.getnames() == ["layer", "layer/py", "layer/py/pyvenv.cfg"]


@pytest.mark.slow
def test_the_edits_that_pre_commit_saved_from_other_repositories_are_hidden(site):
    script(site.home / ".cache/pre-commit/patch1700000000-1", "secret")
    script(site.home / ".cache/pre-commit/db.db", "hooks")
    script(site.folder / "bin/pre-commit", '#!/bin/sh\ntest "$(cat "$PRE_COMMIT_HOME"/*)" = hooks')
    site.env["PATH"] += f":{site.folder}/bin"
    site.configure(gates={"g": "pre-commit"})
    assert site.sordino("check").code == 0


@pytest.mark.slow
def test_another_projects_lock_file_does_not_vouch_for_a_frozen_manifest(site):
    site.commit({"pyproject.toml": '[project]\ndependencies = ["six"]\n', "uv.lock": "", "docs/uv.lock": ""})
    step = {"run": "echo uv sync --frozen; mkdir .venv", "inputs": ["pyproject.toml", "uv.lock"], "outputs": [".venv"]}
    site.configure(setup=[step], gates={"g": "python3 -m unittest -h"})
    pin = "sed -i s/six/six==999/ pyproject.toml; echo '#' > docs/uv.lock"
    assert site.run(task("pin", pin)).states == {"pin": "waiting"}


@pytest.mark.slow
def test_dependencies_that_another_run_has_landed_are_not_taken_for_installed(site):
    site.commit({"package.json": '{"dependencies": {"left": "1"}}'})
    site.write({"node_modules/by": "user"})
    step = {"run": "mkdir node_modules", "inputs": ["package.json"], "outputs": ["node_modules"]}
    site.configure(setup=[step], gates={"g": "true"}, mounts=[str(site.signals)])
    runner = site.launch(task("slow", f"{site.until('go')}; touch slow"))
    wait_for(lambda: site.records("attempt.started", task="slow"))
    assert site.finish(site.launch(task("upgrade", "sed -i s/1/2/ package.json"))).code == 0
    site.signal("go")
    gated = site.records("gate.finished", run=site.checked(runner).json["run"])
    assert [each["environment"]["installed"] for each in gated] == [1, 0]


@pytest.mark.slow
def test_with_no_sandbox_layers_and_caches_work_and_a_workspaces_links_lead_to_the_change(site):
    site.profile(sandbox={"backend": "none"}, extends="connected")
    layered.check_layers(site)
    site.commit({"packages/pay/rate": "1\n"})
    (site.repo / "node_modules").mkdir()
    (site.repo / "node_modules/pay").symlink_to("../packages/pay")
    site.configure(gates={"g": "grep 1 node_modules/pay/rate"})
    ran = site.run(task("a", "rm -r node_modules; touch a"), task("breaks", "echo 2 > packages/pay/rate"))
    assert ran.states == {"a": "landed", "breaks": "failed"}, ran


@pytest.mark.slow
def test_mounted_environments_the_hosts_python_and_an_agent_in_the_projects_environment_work(site):
    script(virtual_environment(site, site.repo / ".venv") / "own_agent.py", "WORD = 'agent'")
    agent = f"#!{site.repo}/.venv/bin/python\nimport own_agent; open('made', 'w').write(own_agent.WORD)"
    script(site.repo / ".venv/bin/own-agent", agent)
    script(site.repo / "node_modules/.bin/tool", "#!/bin/sh\ngrep setting node_modules/.npmrc")
    site.write({"node_modules/.npmrc": "setting"})
    site.env["PATH"] += f":{site.repo}/.venv/bin"
    gates = {"node": "node_modules/.bin/tool", "host": "/usr/bin/python3 -c '' && ! /usr/bin/python3 -m own_agent"}
    site.configure(gates=gates, agents={"own": {"command": ["own-agent"]}}, mounts=["node_modules"])
    ran = site.run(task("a", "x"))
    assert (ran.code, site.read("made")) == (0, "agent"), ran
