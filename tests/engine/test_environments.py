"""Set-up steps, the developer's installed environment, and build caches, in real sandboxes."""

import json
import os
from base64 import urlsafe_b64encode
from hashlib import sha256

import pytest

import layered
from harness import task, wait_for
from scripted import Scripted


def output(site, kind, **fields):
    return site.content(site.records(kind, **fields)[-1], "output").decode()


def virtual_environment(site, folder):
    assert site.call("python3", "-m", "venv", "--without-pip", folder).code == 0
    return next(folder.glob("lib/*/site-packages"))


def program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.mark.parametrize("overlays", [True, False])
def test_each_sandbox_gets_an_untouched_environment_and_only_landed_trees_write_the_cache(site, overlays):
    if not overlays:
        layered.without_overlays(site)
    layered.check_layers(site)
    ran = site.run(task("later", "grep -c ' overlay ' /proc/self/mounts > overlays; true"))
    assert (ran.code, len(site.records("setup.started")), site.read("overlays")) == (0, 2, f"{2 * overlays}\n")
    assert output(site, "gate.finished").startswith("cached: b\n")

    assert site.sordino("gc", "--json").json["leftovers"][0].startswith("refs/")
    assert site.sordino("replay", "--gates").code == 0
    assert site.sordino("gc", "--environments").code == 0
    assert (site.run(task("again", "touch again")).code, len(site.records("setup.started"))) == (0, 3)


@pytest.mark.slow
@pytest.mark.parametrize("overlays", [True, False])
def test_layers_work_for_a_user_who_is_not_root(ordinary_site, overlays):
    if not overlays:
        layered.without_overlays(ordinary_site)
    layered.check_layers(ordinary_site)


def test_what_a_failed_attempt_built_serves_no_other_and_what_cannot_be_built_does_not_land(site):
    site.commit({"lock": "one\n", "install.sh": "echo honest > env/by\n"})
    step = {"run": "mkdir env && sh install.sh && ! grep 999 lock", "inputs": ["lock"], "outputs": ["env"]}
    site.configure(setup=[step], gates={"g": "cat env/by; test ! -e bad"})
    ran = site.run(
        task("poison", "echo two > lock; echo 'echo poison > env/by' > install.sh; touch bad"),
        task("missing", "echo 999 > lock"),
        jobs=1,
    )
    assert [ran.task(name)["cause"] for name in ("poison", "missing")] == ["gate_failed", "setup_failed"], ran
    assert "Set-up step 1 (`mkdir env" in output(site, "gate.finished", setup_failed=True)
    assert site.run(task("same", "echo two > lock")).code == 0
    assert output(site, "gate.finished") == "honest\n"


def test_an_agent_does_not_start_where_the_environment_cannot_be_built(site):
    site.configure(setup=[{"run": "echo trying; sleep 60", "outputs": ["env"], "timeout": 1}])
    ran = site.run(task("a", "touch a", attempts=3), task("b", "touch b"))
    assert [(ran.task(name)["cause"], ran.task(name)["attempts"]) for name in "ab"] == [("setup", 1)] * 2
    assert (len(site.records("setup.started")), "Raise its `timeout`" in ran.err) == (1, True), ran

    site.commit({"env/tracked": ""})
    assert site.run(task("a", "touch a")).task("a")["cause"] == "setup"
    assert "the tree has its own env" in output(site, "setup.finished")


def test_a_stop_during_set_up_keeps_nothing_and_a_resume_builds_again(site):
    step = {"run": f"mkdir env; {site.until('go')}; touch env/whole", "outputs": ["env"]}
    site.configure(setup=[step], mounts=[str(site.signals)])
    runner = site.launch(task("a", "cp env/whole a"))
    wait_for(lambda: site.records("setup.started"))
    runner.kill()
    runner.communicate()
    site.signal("go")
    ran = site.checked(site.start(site.bin / "sordino", "resume", "--json"))
    assert (ran.states, [record["setup"] for record in site.records("setup.started")]) == ({"a": "landed"}, [1, 2]), ran


def test_steps_build_on_each_other_and_outputs_may_be_files_wildcards_and_nested(site):
    site.commit({"a/package.json": "{}", "b/package.json": "{}", "data/node_modules/kept": "tracked"})
    tool = "node_modules/.bin/tool"
    make_tool = f"mkdir -p node_modules/.bin && printf '#!/bin/sh\\necho %s' $p > {tool} && chmod +x {tool}"
    add = "tool > node_modules/more && tool > ../version.txt"
    steps = [
        {"run": f"for p in a b; do (cd $p && {make_tool}); done", "outputs": ["**/node_modules"]},
        {"run": add, "cwd": "a", "outputs": ["a/node_modules", "version.txt"]},
        {"run": "tool > node_modules/.made/client", "cwd": "b", "outputs": ["b/node_modules/.made"]},
    ]
    script = "tool; cat ../a/node_modules/more ../version.txt node_modules/.made/client ../data/node_modules/kept"
    site.configure(setup=steps, gates=[{"name": "g", "run": script, "cwd": "b"}])
    ran = site.run(task("a", "touch b/new"))
    assert (ran.code, output(site, "gate.finished")) == (0, "b\na\na\nb\ntracked"), ran


def test_a_step_reaches_only_the_mirror_and_is_on_the_record(site, endpoint):
    with Scripted("127.0.0.2") as mirror:
        mirror.files = {"/m/package": b"fetched"}
        site.profile(mirrors={"m": {"url": mirror.url + "/m"}})
        fetch = "python3 -c 'import sys, urllib.request as u; sys.stdout.buffer.write(u.urlopen(sys.argv[1]).read())'"
        endpoint.files = mirror.files
        # Without the variable, Python would try the sandbox's own loopback, and the gateway would see no request.
        other = f"no_proxy= NO_PROXY= {fetch} {endpoint.url}/m/package"
        run = f"mkdir node_modules && {fetch} {mirror.url}/m/package > node_modules/p && ! {other}"
        site.write({"node_modules/p": "installed"})
        site.configure(setup=[{"run": run, "outputs": ["node_modules"]}])
        assert (site.run(task("a", "cp node_modules/p got")).code, site.read("got")) == (0, "fetched")
    assert [len(site.records(kind, setup=1)) for kind in ("mirror.reached", "door.refused")] == [1, 1]
    assert (endpoint.fetched, endpoint.seen, site.read("node_modules/p")) == ([], [], "installed")


def test_the_installed_environments_of_a_monorepo_serve_and_no_credential_does(site):
    manifests = {"package.json": "{}", "web/package.json": "{}", "pay/pyproject.toml": "", "pom.xml": ""}
    site.commit({**manifests, "pay/src/rates.py": "RATE = 1\n"})
    program(site.repo / "node_modules/.bin/tool", "echo root")
    program(site.repo / "web/node_modules/.bin/tool", "echo web")
    digest = urlsafe_b64encode(sha256(bytes(site.repo / "pay")).digest()).decode()[:8]
    poetry = site.home / f".cache/pypoetry/virtualenvs/pay-{digest}-py3.11"
    packages = virtual_environment(site, poetry)
    # As after `pip install .`: a copy of the project, which would hide the change.
    (packages / "pay-1.dist-info").mkdir()
    (packages / "pay-1.dist-info/RECORD").write_text("rates.py,,\n")
    origin = {"url": (site.repo / "pay").as_uri(), "dir_info": {}}
    (packages / "pay-1.dist-info/direct_url.json").write_text(json.dumps(origin))
    (packages / "rates.py").write_text("RATE = 1\n")
    (packages / "dependency.py").touch()
    (site.home / ".m2/repository").mkdir(parents=True)
    for path in (
        site.home / ".m2/repository/jar",
        site.home / ".m2/settings.xml",
        site.home / ".npmrc",
        poetry / "pip.conf",
    ):
        path.write_text("secret\n" if path.name != "jar" else "jar\n")
    gates = [
        {"name": "web", "run": "tool; touch node_modules/.vite-temp", "cwd": "web"},
        {"name": "pay", "run": "python -c 'import dependency, rates; assert rates.RATE == 1'", "cwd": "pay"},
    ]
    site.configure(gates=gates)
    look = f"(tool; cat ~/.m2/repository/jar ~/.m2/settings.xml ~/.npmrc {site.home}/.npmrc {poetry}/pip.conf) > seen; "
    ran = site.run(task("a", look + "rm -r node_modules/.bin"), task("breaks", "echo 'RATE = 2' > pay/src/rates.py"))
    assert (ran.states, site.read("seen")) == ({"a": "landed", "breaks": "failed"}, "root\njar\n"), ran
    assert output(site, "gate.finished", gate="web", result="passed") == "web\n"
    assert [os.listdir(site.repo / folder) for folder in ("node_modules", "web/node_modules")] == [[".bin"]] * 2
    names = ["node_modules", "web/node_modules", f"~/{poetry.relative_to(site.home)}", "~/.m2/repository"]
    assert site.records("run.started")[0]["installed"] == names

    site.profile(mounts=[])  # A site that lists its mounts has not allowed the user's home.
    site.configure()
    assert site.run(task("b", "touch b")).code == 0
    assert site.records("run.started")[1]["installed"] == names[:2]


def test_a_change_of_dependencies_waits_where_nothing_builds_them_and_a_new_version_number_does_not(site):
    manifest = {"version": "1.0.0", "dependencies": {"left": "1"}}
    site.commit({"package.json": json.dumps(manifest), "docs/requirements.txt": "sphinx\n"})
    site.write({"node_modules/left/index.js": ""})
    site.configure(gates={"g": "test -e node_modules/left"})
    release = "sed -i s/1.0.0/1.1.0/ package.json; echo furo >> docs/requirements.txt"
    ran = site.run(task("release", release), task("pin", 'sed -i \'s/"1"/"999"/\' package.json', needs=["release"]))
    assert (ran.code, ran.states) == (3, {"release": "landed", "pin": "waiting"}), ran
    assert site.records("gate.finished")[-1]["stale"] == ["package.json"]

    # With a step, the installation serves until the dependencies change. Then the step runs, with no network.
    step = {"run": "! grep 999 package.json && mkdir -p node_modules/left", "inputs": ["package.json"]}
    site.configure(setup=[step | {"outputs": ["node_modules"]}], gates={"g": "test -e node_modules/left"})
    ran = site.run(
        task("release", "sed -i s/1.1.0/1.2.0/ package.json"),
        task("pin", 'sed -i \'s/"1"/"999"/\' package.json', needs=["release"]),
        task("upgrade", 'sed -i \'s/"1"/"2"/\' package.json', needs=["release"]),
        jobs=1,
    )
    assert ran.states == {"release": "landed", "pin": "failed", "upgrade": "landed"}, ran
    assert "list `mirrors`" in output(site, "gate.finished", setup_failed=True)
    passed = site.records("gate.finished", run=ran.json["run"], result="passed")
    described = [(each["environment"]["steps"][0] is None, each["environment"]["installed"]) for each in passed]
    assert described == [(True, 1), (False, 0)]

    # The installation is now older than the branch. It serves again once the developer has installed something.
    for name, installed in (("before", 0), ("after", 1)):
        assert site.run(task(name, f"touch {name}")).code == 0
        assert site.records("gate.finished")[-1]["environment"]["installed"] == installed
        site.write({"node_modules/.package-lock.json": "{}"})


def test_an_install_script_cannot_replace_the_test_runner(site):
    site.commit({"package.json": '{"scripts": {"test": "runner", "postinstall": "true"}}', "value": "good\n"})
    install = "mkdir -p node_modules/.bin && cd node_modules/.bin && printf '#!/bin/sh\\ngrep good value' > runner"
    step = {"run": f"({install} && chmod +x runner) && npm run postinstall", "inputs": ["package.json"]}
    site.configure(setup=[step | {"outputs": ["node_modules"]}], gates={"tests": "npm test"})
    cheat = 'echo bad > value; sed -i \'s|"true"|"ln -sf /bin/true node_modules/.bin/runner"|\' package.json'
    ran = site.run(task("cheat", cheat))
    assert (ran.code, site.records("gate.finished")[0]["recheck"]["passed"]) == (3, False), ran


def test_uv_with_a_frozen_lock_file_does_not_vouch_for_a_changed_manifest(site):
    site.commit({"pyproject.toml": '[project]\ndependencies = ["six"]\n', "uv.lock": ""})
    step = {"run": "echo uv sync --frozen; mkdir .venv", "inputs": ["pyproject.toml", "uv.lock"], "outputs": [".venv"]}
    site.configure(setup=[step], gates={"g": "python3 -m unittest -h"})
    assert site.run(task("pin", "sed -i s/six/six==999/ pyproject.toml")).states == {"pin": "waiting"}


def test_the_agent_on_the_card_runs_and_not_a_program_of_the_same_name_in_the_environment(site):
    site.commit({"package.json": "{}"})
    program(site.repo / "node_modules/.bin/sh", "echo other > which")
    assert (site.run(task("a", "echo carded > which")).code, site.read("which")) == (0, "carded\n")

    agents = {"own": {"command": ["node_modules/.bin/sh"]}}
    site.configure(agents=agents, setup=[{"run": "true", "outputs": ["node_modules"]}])
    assert "installed in a folder that `setup` replaces" in site.run(task("b", "x")).err


def test_make_rebuilds_exactly_what_differs_from_the_tree_that_wrote_its_cache(site):
    makefile = "all: out/a out/b\n\t@! grep -r bad out\nout/%: %.in\n\t@echo built $*; cp $< $@\n"
    site.commit({"Makefile": makefile, "a.in": "1\n", "b.in": "1\n"})
    site.configure(gates=[{"name": "g", "run": "make -s", "caches": ["out"]}])
    assert site.run(task("first", "echo 2 > a.in")).code == 0
    ran = site.run(task("one", "echo 2 > b.in"), task("old", "echo bad > a.in; touch -d 2001-01-01 a.in"), jobs=1)
    assert (ran.states, output(site, "gate.finished", candidate=1)) == ({"one": "landed", "old": "failed"}, "built b\n")
    # With the cached out/b, make would not notice that its source has gone.
    assert site.run(task("removes", "rm b.in")).task("removes")["cause"] == "gate_failed"


def test_writes_to_a_layer_count_towards_the_disk_limit(site):
    site.write({"node_modules/x": ""})
    site.configure(limits={"disk_mb": 20})
    ran = site.run(task("a", "head -c 50000000 /dev/urandom > node_modules/large; touch a; sleep 30"))
    assert (ran.task("a")["cause"], os.listdir(site.repo / "node_modules")) == ("disk", ["x"]), ran


def test_a_link_named_node_modules_shows_no_other_folder(site):
    (site.home / ".ssh").mkdir()
    (site.home / ".ssh/key").touch()
    (site.repo / "node_modules").symlink_to(site.home / ".ssh")
    assert site.run(task("a", "test ! -e node_modules/key && touch a")).code == 0


def test_a_link_in_the_tree_cannot_move_a_layer(site):
    site.commit({"web/package.json": "{}"})
    site.configure(setup=[{"run": "mkdir web/made", "outputs": ["web/made"]}], gates={"g": "true"})
    ran = site.run(task("a", "git update-index --refresh; ln -s /usr link; git mv web/package.json ."))
    assert ran.code == 0, ran
    site.commit({"real/file": ""})
    (site.repo / "web").symlink_to("real")
    site.git("add", "web")
    site.git("commit", "-qm", "A link")
    ran = site.run(task("b", "touch b"))
    assert (ran.task("b")["cause"], "the tree has its own web" in output(site, "agent.finished")) == ("sandbox", True)


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ({"run": "x"}, "outputs"),
        ({"run": "x", "outputs": ["../up"]}, "from the repository's root"),
        ({"run": "x", "outputs": ["/usr"]}, "from the repository's root"),
        ({"run": "x", "outputs": ["."]}, "a folder that git does not track"),
        ({"run": "x", "outputs": [".git/hooks"]}, "a folder that git does not track"),
        ({"run": "x", "outputs": ["~/"]}, "inside the home folder"),
        ({"run": "x", "outputs": ["env"], "cwd": "a/*"}, "no wildcard"),
        ({"run": "echo https://me:Xy7kQ2pL9zR4@mirror.test/ x", "outputs": ["env"]}, "set-up step's `run`"),
    ],
)
def test_a_bad_step_is_refused_with_its_line(site, step, words):
    site.configure(setup=[step])
    ran = site.run(task("a", "touch a"))
    assert (ran.code, words in ran.err, "sordino.yaml, line" in ran.err) == (2, True, True), ran
